// The contract's values, in English.

import { type MatchResult, MatchResult_Reason as Reason, type Settings } from "../gen/rps/v1/match_pb";
import { Gesture, type Rule, Ruleset } from "../gen/rps/v1/rules_pb";

function titled(constant = "UNKNOWN"): string {
  return constant
    .replace(/([A-Z])([A-Z]*)/g, (_, first: string, rest: string) => first + rest.toLowerCase())
    .replaceAll("_", " ");
}

export const gestureName = (gesture = Gesture.UNSPECIFIED) => titled(Gesture[gesture]);
export const rulesetName = (ruleset = Ruleset.CLASSIC) => titled(Ruleset[ruleset]);
export const ruleText = (rule: Rule) => `${gestureName(rule.winner)} ${rule.verb} ${gestureName(rule.loser)}`;

export function format(match: { settings?: Settings; rated: boolean }): string {
  const length = `Best of ${2 * (match.settings?.firstTo ?? 1) - 1}`;
  return `${rulesetName(match.settings?.ruleset)} · ${length}${match.rated ? " · Rated" : ""}`;
}

/** Empty when the score says it all. */
export function ending({ reason, winner }: MatchResult, loser: string): string {
  switch (reason) {
    case Reason.RESIGNATION:
      return `${loser} resigned`;
    case Reason.TIMEOUT:
      return `${winner ? loser : "Both players"} ran out of time`;
    case Reason.ROUND_LIMIT:
      return "The last round has been played";
    case Reason.ABORTED:
      return "A player never moved, so it counts for nothing";
    default:
      return "";
  }
}
