// Draws a match. A player's own side is always on the left.

import { MatchResult_Reason as Reason, type Round, Seat } from "../../gen/rps/v1/match_pb";
import type { Gesture } from "../../gen/rps/v1/rules_pb";
import { icon, token } from "../art";
import { type Child, h, redraw, say } from "../dom";
import { at, type Game, other } from "../game";
import { link } from "../route";
import { button, linkButton, linkToShare, setTitle, show } from "../widgets";
import { ending, format, gestureName, ruleText } from "../words";

export interface Board {
  update: () => void;
  showOffer: (offered: boolean) => void;
}

interface Actions {
  choose: (gesture: Gesture) => void;
  resign: () => void;
  again: () => void;
}

const HURRY_SECONDS = 10;
const MOST_PIPS = 5;
const LISTED_ROUNDS = 100;

export function board(game: Game, signal: AbortSignal, actions: Actions): Board {
  const left = game.seat ?? Seat.ONE;
  const [near, far] = [side(game, left), side(game, other(left))];
  const round = h("span", "round");
  const clock = h("span", { className: "clock", role: "timer", ariaLabel: "Time left" });
  const alarm = h("div", { className: "banner alarm", role: "alert" });
  const verdict = h("div", { className: "verdict", role: "status" });
  const prompt = h("p", { className: "prompt", role: "status" });
  const hurry = h("p", { className: "unseen", role: "status" });
  const keys = keypad(game, signal, actions.choose);
  const again = button(game.start.rated ? "Play again, unrated" : "Play again", actions.again, "primary");
  const afterwards = h("div", "row", !!game.seat && again, linkButton("New match", "#"));
  const resign = button("Resign", actions.resign, "plain");
  const fairness = h("p", "fairness");
  const rounds = h("ol", { className: "rounds", reversed: true });
  const middle = h("div", "middle", round, clock);
  const arena = h("section", "card arena", near.element, middle, far.element, verdict);
  const fold = (summary: string, content: Child) => h("details", {}, h("summary", {}, summary), content);

  show(
    "",
    h("h1", "format", game.seat ? "" : "Watching · ", format(game.start)),
    alarm,
    arena,
    prompt,
    hurry,
    keys.element,
    afterwards,
    h("div", "row spread", fairness, resign),
    h(
      "div",
      "folds",
      fold("Rounds", rounds),
      fold(
        "What beats what",
        h("ul", "rules", ...game.rules.rules.map((rule) => h("li", {}, token(rule.winner), ruleText(rule)))),
      ),
      fold("Let others watch", linkToShare("Spectator link", link(`match=${game.id}`))),
    ),
  );

  const tick = () => {
    const seconds = Math.max(0, Math.ceil((game.deadline - Date.now()) / 1000));
    const short = seconds <= HURRY_SECONDS;
    say(clock, `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`);
    clock.classList.toggle("short", short);
    say(hurry, short && game.mayMove ? "Time is running out" : "");
  };
  const ticking = setInterval(tick, 250);
  signal.addEventListener("abort", () => clearInterval(ticking));

  const update = () => {
    const { open, result, seat, fault } = game;
    const played = game.rounds.length;
    const hadFocus = keys.element.contains(document.activeElement) || document.activeElement === resign;
    const chosen = open && game.notes.get(open.number)?.gesture;
    // The last reveal stays up until the player moves on, so that there is time to see it.
    const shown = chosen ? undefined : game.rounds.at(-1);
    near.update(shown, chosen);
    far.update(shown, undefined);
    keys.update(chosen);
    tick();
    say(round, result ? "Final" : `Round ${open?.number ?? played + 1}`);
    say(alarm, fault ? `Do not trust this match: ${fault}. The server is faulty or cheating.` : "");
    say(prompt, promptText(game));
    redraw(verdict, [shown?.number, !!result], () => verdictLines(game, shown));
    redraw(fairness, [played > 0, fault], () => fairnessMark(game));
    redraw(rounds, [played], () =>
      game.rounds
        .slice(-LISTED_ROUNDS)
        .reverse()
        .map((past) => roundRow(game, past, left)),
    );
    arena.classList.toggle("won", !!seat && result?.winner === seat);
    keys.element.hidden = resign.hidden = !seat || !!result;
    clock.hidden = !!result;
    afterwards.hidden = !result;
    if (result && hadFocus) again.focus({ preventScroll: true });
    setTitle(result ? "Match over" : game.mayMove ? "Your move" : "Playing");
  };
  const showOffer = (offered: boolean) => say(prompt, offered ? `${name(game, other(left))} wants to play again` : "");
  return { update, showOffer };
}

function name(game: Game, seat: Seat): string {
  return seat === game.seat ? "You" : (at(game.start, seat)?.name ?? "");
}

function wins(game: Game, seat: Seat, what: string): string {
  return `${name(game, seat)} ${seat === game.seat ? "win" : "wins"} ${what}`;
}

function side(game: Game, seat: Seat) {
  const score = h("div", "score");
  const hand = h("div", "hand");
  const sign = h("span", "sign");
  const title = h("h2", {}, h("bdi", {}, at(game.start, seat)?.name), seat === game.seat && h("small", {}, " (you)"));
  const update = (shown: Round | undefined, chosen: Gesture | undefined) => {
    const points = at(game.score, seat) ?? 0;
    const moved = !!chosen || !!game.open?.sealed.has(seat);
    const gesture = chosen ?? at(shown, seat)?.gesture;
    redraw(score, [points], () => {
      const pips = Array.from({ length: game.firstTo > MOST_PIPS ? 0 : game.firstTo }, (_, n) =>
        h("i", n < points ? "lit" : ""),
      );
      return [h("span", "unseen", "Score "), h("b", {}, String(points)), h("span", "pips", ...pips)];
    });
    redraw(hand, [shown?.number, gesture ?? moved], () => {
      if (!gesture) return [h("span", moved ? "token sealed" : "token empty", icon(moved ? "lock" : "question"))];
      const picture = Object.assign(token(gesture), { role: "img", ariaLabel: gestureName(gesture) });
      if (shown) picture.classList.add("thrown", shown.winner === other(seat) ? "beaten" : "standing");
      return [picture];
    });
    // Under the last round's hand, the sign must not seem to be about that hand.
    const done = shown ? "Moved again" : "Has moved";
    say(sign, game.result ? "" : moved ? done : "Choosing…");
    sign.classList.toggle("moved", moved);
  };
  return { element: h("div", "side", title, score, hand, sign), update };
}

function keypad(game: Game, signal: AbortSignal, choose: (gesture: Gesture) => void) {
  const { gestures } = game.rules;
  const buttons = gestures.map((gesture, index) => {
    const key = String(index + 1);
    // The computer answers so fast that a double click would play two rounds.
    const onclick = (event: MouseEvent) => {
      if (event.detail < 2) choose(gesture);
    };
    const hint = h("kbd", { ariaHidden: "true" }, key);
    return h(
      "button",
      { className: "key", ariaKeyShortcuts: key, onclick },
      token(gesture),
      h("span", {}, gestureName(gesture), hint),
    );
  });
  const onKey = (event: KeyboardEvent) => {
    const gesture = gestures[Number(event.key) - 1];
    const elsewhere = event.target instanceof Element && event.target.closest("input, dialog");
    if (gesture && !elsewhere && !(event.repeat || event.ctrlKey || event.metaKey || event.altKey)) choose(gesture);
  };
  addEventListener("keydown", onKey, { signal });
  const update = (chosen: Gesture | undefined) => {
    buttons.forEach((key, index) => {
      // Not `disabled`, which would drop the keyboard's focus in every round.
      key.ariaDisabled = String(!game.mayMove);
      key.classList.toggle("chosen", gestures[index] === chosen);
    });
  };
  return { element: h("div", { className: "keypad", role: "group", ariaLabel: "Your move" }, ...buttons), update };
}

function promptText(game: Game): string {
  const { open, seat } = game;
  if (!open || !seat) return "";
  const opponent = name(game, other(seat));
  if (game.mayMove) return open.sealed.has(other(seat)) ? `${opponent} has moved. Your turn!` : "Make your move";
  if (game.commitReveal && !game.notes.get(open.number)) return "You moved in another browser. Keep it open to reveal.";
  if (!open.sealed.has(seat)) return "Sending your move…";
  return open.sealed.has(other(seat)) ? "Revealing…" : `Waiting for ${opponent}…`;
}

function reveal(game: Game, round: Round): string {
  const rule = game.rule(round);
  return rule ? ruleText(rule) : `Both chose ${gestureName(round.one?.gesture)}`;
}

function verdictLines(game: Game, shown: Round | undefined): Child[] {
  const lines = (headline: string, detail: string, winner: Seat) => {
    const mood = !winner || !game.seat ? "" : winner === game.seat ? "good" : "bad";
    const score = h(
      "span",
      "unseen",
      `. ${[Seat.ONE, Seat.TWO].map((seat) => `${name(game, seat)} ${at(game.score, seat) ?? 0}`).join(", ")}.`,
    );
    return [h("strong", mood, headline), " ", h("span", {}, detail), score];
  };
  if (game.result) {
    const { reason, winner } = game.result;
    const headline = winner
      ? `${wins(game, winner, "the match")}!`
      : reason === Reason.ABORTED
        ? "Match called off"
        : "A draw";
    return lines(
      headline,
      ending(game.result, name(game, other(winner))) || (shown ? reveal(game, shown) : ""),
      winner,
    );
  }
  if (shown)
    return lines(
      reveal(game, shown),
      shown.winner ? wins(game, shown.winner, `round ${shown.number}`) : "A tie: go again",
      shown.winner,
    );
  return [h("span", {}, game.firstTo > 1 ? `First to win ${game.firstTo} rounds` : "One round decides it")];
}

function fairnessMark(game: Game): Child[] {
  if (game.fault) return [h("strong", "bad", "Failed its fairness check")];
  if (game.committers.length === 0) return [icon("lock"), "The server holds each move until both are in"];
  if (game.rounds.length === 0)
    return [
      icon("lock"),
      game.commitReveal ? "Moves are sealed in the browser" : "The computer commits before you move",
    ];
  return [h("strong", "good", icon("shield"), "Verified fair"), "Commitments checked here"];
}

function roundRow(game: Game, round: Round, left: Seat): HTMLElement {
  const hands = [left, other(left)].map((seat) => token(at(round, seat)?.gesture));
  const outcome = round.winner ? wins(game, round.winner, "the round") : "A tie";
  return h("li", {}, h("b", {}, String(round.number)), ...hands, h("span", {}, `${reveal(game, round)}. ${outcome}.`));
}
