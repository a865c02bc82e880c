// Plays one quick match: npx tsx bot.ts [HOST:PORT] [FIRST_TO]

import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { commitment } from "./commitment";
import { GameService, JoinRequestSchema } from "./gen/rps/v1/game_pb";
import { PlayerService } from "./gen/rps/v1/player_pb";
import { Gesture, Outcome } from "./gen/rps/v1/rules_pb";

/** Your strategy goes here. */
function choose(): Gesture {
  return [Gesture.ROCK, Gesture.PAPER, Gesture.SCISSORS][randomInt(3)] ?? Gesture.ROCK;
}

const [address = "127.0.0.1:50051", firstTo = "2"] = process.argv.slice(2);
// The pings notice a connection that has died without a word.
const transport = createGrpcTransport({ baseUrl: `http://${address}`, pingIntervalMs: 20_000 });
const guest = await createClient(PlayerService, transport).createGuest({ name: "Node bot" });
const auth = { headers: { authorization: `Bearer ${guest.token}` } };
const game = createClient(GameService, transport);
const join = create(JoinRequestSchema, {
  settings: { firstTo: Number(firstTo) },
  opponent: { case: "quick", value: { computerAfter: { seconds: 10n } } },
  requestId: randomUUID(), // With this, joining again finds the same match.
});
const moves: Gesture[] = []; // A retry must repeat the same move.
let [matchId, afterSequence, promised, ended] = ["", 0, "", false];

while (!ended) {
  try {
    const events = matchId ? game.watch({ matchId, afterSequence }, auth) : game.join(join, auth);
    for await (const { kind, sequence } of events) {
      if (kind.case === "waiting") {
        console.log("waiting for an opponent");
      } else if (kind.case === "matchStarted") {
        matchId = kind.value.matchId;
        console.log(`match ${matchId}: ${kind.value.one?.name ?? ""} v ${kind.value.two?.name ?? ""}`);
      } else if (kind.case === "roundOpened") {
        const { round } = kind.value;
        promised = kind.value.computerCommitment;
        const value = (moves[round] ??= choose());
        await game.submitMove({ matchId, round, kind: { case: "gesture", value } }, auth).catch((error: unknown) => {
          if (ConnectError.from(error).code !== Code.FailedPrecondition) throw error; // The match ended first.
        });
      } else if (kind.case === "roundResolved" && kind.value.two) {
        const { number, outcome, two } = kind.value;
        console.log(`round ${number}: OUTCOME_${Outcome[outcome]}`);
        const opened = commitment(matchId, number, "SEAT_TWO", `GESTURE_${Gesture[two.gesture]}`, two.salt);
        if (promised && promised !== opened) throw new Error("the computer changed its move");
      } else if (kind.case === "matchEnded") {
        console.log(`result: OUTCOME_${Outcome[kind.value.outcome]}`);
        ended = true;
      }
      // Only now, so that an event whose move was lost comes again.
      afterSequence = Math.max(afterSequence, sequence);
    }
  } catch (error) {
    // The server's own refusals carry details.
    if (!(error instanceof ConnectError && (error.code === Code.Unavailable || error.details.length === 0)))
      throw error;
    console.log("reconnecting");
    await sleep(500);
  }
}
