// An invitation, from both ends.

import type { Match } from "../../gen/rps/v1/match_pb";
import { Gesture } from "../../gen/rps/v1/rules_pb";
import { games, inBackground, insist } from "../api";
import { token } from "../art";
import { h } from "../dom";
import { me } from "../identity";
import { nameplate } from "../player";
import { go, link, type Visit } from "../route";
import { button, form, linkToShare, show } from "../widgets";
import { format } from "../words";
import { join } from "./search";

/** Takes a click, so that a chat app's link preview cannot take the seat. */
export async function invited({ signal }: Visit, code: string): Promise<void> {
  const live = me() && (await insist(signal, (options) => games.listMatches({ live: true }, options)));
  const own = live?.matches.find((match) => match.inviteCode === code);
  if (own) {
    go(`match=${own.id}`, "replace");
    return;
  }
  const accept = form(
    () => join({ opponent: { case: "inviteCode", value: code } }),
    h("div", "hero", token(Gesture.ROCK), token(Gesture.PAPER), token(Gesture.SCISSORS)),
    h("h1", {}, "You have been challenged"),
    nameplate(signal),
    h("button", "button primary", "Accept the challenge"),
  );
  accept.className = "card";
  show("You have been challenged", accept);
}

export function awaitingFriend({ signal }: Visit, match: Match): void {
  const withdraw = async () => {
    await insist(signal, (options) => games.resign({ matchId: match.id }, options));
    go("", "replace");
  };
  const local = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  const forInviter = [
    linkToShare("Invitation link", link(`invite=${match.inviteCode}`)),
    h("p", {}, "Or tell them the code ", h("code", {}, match.inviteCode)),
    local &&
      h("p", "quiet", "This link works only on this computer. For another, open the game by its network address."),
    button("Withdraw", () => inBackground(signal, withdraw())),
  ];
  const title = match.inviteCode ? "Send this to a friend" : "Waiting for a second player";
  const hero = h("div", "hero pumping", token(Gesture.ROCK), token(Gesture.PAPER), token(Gesture.SCISSORS));
  show(
    title,
    h(
      "section",
      "card",
      hero,
      h("h1", {}, title),
      h("p", "quiet", format(match)),
      ...(match.inviteCode ? forInviter : []),
    ),
  );
}
