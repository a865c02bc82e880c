// From asking for a match to knowing its id. The request is saved, so a reload repeats it and starts no other.

import { create, fromJson, type JsonValue, type MessageInitShape, toJson } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { JoinRequestSchema } from "../../gen/rps/v1/game_pb";
import { Gesture } from "../../gen/rps/v1/rules_pb";
import { games, isRefusal } from "../api";
import { token } from "../art";
import { randomHex } from "../commitment";
import { h } from "../dom";
import { ensurePlayer } from "../player";
import { go, here, type Visit } from "../route";
import { inTab } from "../storage";
import { events } from "../stream";
import { button, linkButton, show, showMessage } from "../widgets";

export type Wish = MessageInitShape<typeof JoinRequestSchema>;

export function join(wish: Wish): void {
  const request = create(JoinRequestSchema, wish);
  request.requestId = randomHex();
  inTab.set("search", toJson(JoinRequestSchema, request));
  go("search", here().has("search") || here().has("invite") ? "replace" : "push");
}

export async function search({ signal }: Visit): Promise<void> {
  const saved = inTab.get("search") as JsonValue | undefined;
  if (!saved) {
    go("", "replace");
    return;
  }
  // Otherwise the Back button would join again.
  signal.addEventListener("abort", () => {
    if (!here().has("search")) inTab.set("search", undefined);
  });
  const request = fromJson(JoinRequestSchema, saved);
  const { settings, opponent } = request;
  const quick = opponent.case === "quick";
  const rematch = opponent.case === "rematchOf";
  const title = quick ? "Looking for an opponent" : rematch ? "Waiting for your opponent" : "Setting up";
  const rated = quick && opponent.value.rated;
  const computer: Wish = {
    settings: rated ? { ruleset: settings?.ruleset, firstTo: 3 } : settings,
    opponent: { case: "computer", value: {} },
  };
  show(
    title,
    h(
      "section",
      "card searching",
      h("div", "hero pumping", token(Gesture.ROCK), token(Gesture.PAPER), token(Gesture.SCISSORS)),
      h("h1", {}, title),
      quick &&
        h(
          "p",
          {},
          `You will meet the next player who picks ${rated ? "a rated match with these rules" : "the same rules and length"}.`,
        ),
      rematch && h("p", {}, "The match starts once you have both asked for it."),
      h("div", "row", quick && button("Play the computer instead", () => join(computer)), linkButton("Cancel", "#")),
    ),
  );

  await ensurePlayer(signal);
  try {
    for await (const { kind } of events(signal, (options) => games.join(request, options))) {
      if ((kind.case === "matchStarted" || kind.case === "waiting") && kind.value.matchId) {
        go(`match=${kind.value.matchId}`, "replace");
        return;
      }
    }
  } catch (error) {
    if (opponent.case !== "inviteCode" || !isRefusal(error, Code.NotFound)) throw error;
    showMessage(
      "No such invitation",
      "It may have expired, or been taken or withdrawn. Ask your friend for a new one.",
    );
  }
}
