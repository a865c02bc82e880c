// The player's history, and the leaderboard.

import { timestampDate } from "@bufbuild/protobuf/wkt";
import { type Match, MatchState } from "../../gen/rps/v1/match_pb";
import type { Leader, Tally } from "../../gen/rps/v1/player_pb";
import { Outcome, Ruleset } from "../../gen/rps/v1/rules_pb";
import { games, inBackground, insist, players } from "../api";
import { fill, h } from "../dom";
import { at, other } from "../game";
import { me } from "../identity";
import type { Visit } from "../route";
import { button, choice, show, showMessage } from "../widgets";
import { format, rulesetName } from "../words";

const PAGE_SIZE = 20;
const OUTCOMES: Record<Outcome, [label: string, mood: string]> = {
  [Outcome.UNSPECIFIED]: ["Void", ""],
  [Outcome.WIN]: ["Won", "good"],
  [Outcome.LOSS]: ["Lost", "bad"],
  [Outcome.TIE]: ["Drawn", ""],
};

export async function record({ signal }: Visit): Promise<void> {
  if (!me()) {
    showMessage("No matches yet", "Play one, and it will be here.");
    return;
  }
  const profile = await insist(signal, (options) => players.getProfile({}, options));
  const figure = (value: string, label: string) => h("div", "card", h("b", {}, value), h("span", "quiet", label));
  const tally = (counts: Tally | undefined, against: string) =>
    figure(
      `${counts?.wins ?? 0}–${counts?.losses ?? 0}–${counts?.draws ?? 0}`,
      `won, lost and drawn against ${against}`,
    );
  const ratings = profile.ratings.map(({ ruleset, value, provisional }) =>
    figure(value.toFixed(), `${rulesetName(ruleset)} rating${provisional ? ", provisional" : ""}`),
  );
  const rows = h("ul");
  const more = paged(signal, rows, "No finished matches yet.", async (pageToken) => {
    const page = await games.listMatches({ pageToken, pageSize: PAGE_SIZE }, { signal });
    return [page.matches.map(matchRow), page.nextPageToken];
  });
  show(
    "History",
    h("h1", {}, profile.player?.name),
    h(
      "div",
      "figures",
      tally(profile.againstPlayers, "players"),
      tally(profile.againstComputer, "the computer"),
      ...ratings,
    ),
    h("section", "list", h("h2", {}, "Matches"), rows, more),
  );
}

export function matchRow(match: Match): HTMLElement {
  const seats = [match.yourSeat, other(match.yourSeat)];
  const [label, mood] =
    match.state === MatchState.ENDED ? OUTCOMES[match.result?.outcome ?? Outcome.UNSPECIFIED] : ["Resume", ""];
  const time = match.endTime ?? match.createTime;
  const when = time && timestampDate(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const opponent = h("strong", {}, at(match, other(match.yourSeat))?.name ?? "An invitation");
  const row = h(
    "a",
    { href: `#match=${match.id}` },
    h("b", `outcome ${mood}`, label),
    h("span", "about", opponent, h("span", "quiet", `${format(match)} · ${when ?? ""}`)),
    h("b", {}, seats.map((seat) => at(match.score, seat) ?? 0).join("–")),
  );
  return h("li", {}, row);
}

export function leaders({ signal, rulesets }: Visit): void {
  const list = h("section", "list");
  const load = (ruleset: Ruleset) => {
    const rows = h("ol");
    const empty = "Nobody is ranked yet. A player appears here after enough rated matches for their rating to settle.";
    const more = paged(signal, rows, empty, async (pageToken) => {
      const page = await players.listLeaders({ ruleset, pageToken, pageSize: PAGE_SIZE }, { signal });
      return [page.leaders.map(leaderRow), page.nextPageToken];
    });
    fill(list, rows, more);
  };
  const options = rulesets.map(({ ruleset }): [Ruleset, string] => [ruleset, rulesetName(ruleset)]);
  show("Leaderboard", h("h1", {}, "Leaderboard"), choice("Rules", options, Ruleset.CLASSIC, load), list);
  load(Ruleset.CLASSIC);
}

function leaderRow({ rank, player, rating }: Leader): HTMLElement {
  const name = h("strong", "about", h("span", {}, h("bdi", {}, player?.name), player?.id === me()?.id && " (you)"));
  return h(
    "li",
    {},
    h("div", {}, h("b", `rank rank-${rank}`, String(rank)), name, h("b", {}, rating?.value.toFixed())),
  );
}

/** Fills `rows` a page at a time, and returns what goes under them. */
function paged(
  signal: AbortSignal,
  rows: HTMLElement,
  empty: string,
  fetchPage: (pageToken: string) => Promise<[rows: HTMLElement[], nextPageToken: string]>,
): HTMLElement {
  const footer = h("div", "row");
  const load = async (pageToken: string) => {
    fill(footer);
    const [found, next] = await insist(signal, () => fetchPage(pageToken));
    rows.append(...found);
    if (pageToken) found[0]?.querySelector("a")?.focus();
    if (next)
      fill(
        footer,
        button("Show more", () => inBackground(signal, load(next))),
      );
    else if (!rows.hasChildNodes()) fill(footer, h("p", "quiet", empty));
  };
  inBackground(signal, load(""));
  return footer;
}
