// Follows a match, as a player or a spectator. It always starts from the first event, to check them all.

import { MatchState } from "../../gen/rps/v1/match_pb";
import { games, inBackground, insist, pause } from "../api";
import { Game, other } from "../game";
import { Mover } from "../mover";
import type { Visit } from "../route";
import { events } from "../stream";
import { ask, showMessage } from "../widgets";
import { type Board, board } from "./board";
import { awaitingFriend } from "./invitation";
import { join } from "./search";

/** No event tells of a rematch offer, so the page asks, for a while. */
const OFFER_POLLS = 60;
const OFFER_POLL_MS = 2_000;

export async function match(visit: Visit, matchId: string): Promise<void> {
  const { signal, rulesets } = visit;
  const found = await insist(signal, (options) => games.getMatch({ matchId }, options));
  const rules = rulesets.find(({ ruleset }) => ruleset === found.settings?.ruleset);
  if (!rules) throw new Error("this match has rules that the page does not know: try reloading");
  if (found.state === MatchState.WAITING) awaitingFriend(visit, found);

  let game: Game | undefined;
  let view: Board | undefined;
  let afterSequence = 0;
  let caughtUp = false;
  const stream = events(signal, (options) => {
    caughtUp = false;
    return games.watch({ matchId, afterSequence }, options);
  });
  for await (const event of stream) {
    afterSequence = Math.max(afterSequence, event.sequence);
    if (event.kind.case === "matchStarted") game ??= new Game(matchId, event.kind.value, rules);
    game?.apply(event);
    // Past rounds are neither drawn nor answered one by one.
    caughtUp ||= event.kind.case === "heartbeat" || event.kind.case === "matchEnded";
    if (game && caughtUp) (view ??= sitDown(game, signal)).update();
  }

  if (!game || !view) {
    showMessage("This invitation is over", "It expired or was withdrawn before anyone accepted it.");
  } else if (game.seat && !game.start.two?.computer) {
    for (let poll = 0; poll < OFFER_POLLS && !signal.aborted; poll++) {
      const latest = await games.getMatch({ matchId }, { signal }).catch(() => undefined);
      view.showOffer(latest?.rematchOfferedBy === other(game.seat));
      await pause(OFFER_POLL_MS);
    }
  }
}

function sitDown(game: Game, signal: AbortSignal): Board {
  const mover = new Mover(game, signal);
  const resign = async () => {
    if (await ask("Resign this match?", "It will count as a loss.", "Resign")) {
      await insist(signal, (options) => games.resign({ matchId: game.id }, options));
    }
  };
  const view = board(game, signal, {
    choose(gesture) {
      mover.choose(gesture);
      view.update();
    },
    resign: () => inBackground(signal, resign()),
    again: () => join({ opponent: { case: "rematchOf", value: game.id } }),
  });
  return {
    ...view,
    update() {
      mover.sendWhatIsOwed();
      view.update();
    },
  };
}
