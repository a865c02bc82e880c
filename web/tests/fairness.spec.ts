// The server is honest, so these tests play a match and then alter its events on their way to the page.

import { readFileSync } from "node:fs";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { encodeEnvelope } from "@connectrpc/connect/protocol";
import { expect, type Page } from "@playwright/test";
import { type GameEvent, GameEventSchema } from "../gen/rps/v1/game_pb";
import { Seat } from "../gen/rps/v1/match_pb";
import { Gesture } from "../gen/rps/v1/rules_pb";
import { commitment } from "../src/commitment";
import { friends, move, test, verdict } from "./fixtures";

type Forgery = (kind: GameEvent["kind"], matchId: string) => void;

const SALT = "7".repeat(64);
const FORGERIES: Record<string, Forgery> = {
  "a gesture in round 1 is not the one that was committed to": (kind) => {
    if (kind.case === "roundResolved" && kind.value.two) kind.value.two.gesture = Gesture.PAPER;
  },
  // Consistent in itself: only the browser's own note of the round can tell.
  "a commitment in round 1 was changed": (kind, matchId) => {
    const hand = { gesture: Gesture.SCISSORS, salt: SALT };
    if (kind.case === "moveSealed" && kind.value.seat === Seat.TWO)
      kind.value.commitment = commitment(matchId, 1, Seat.TWO, hand);
    if (kind.case === "roundResolved" && kind.value.two) kind.value.two.salt = SALT;
  },
  "a reveal was asked for before both sides had committed": (kind) => {
    if (kind.case === "moveSealed" && kind.value.seat === Seat.TWO) kind.value.commitment = "";
  },
  "round 1 was judged wrongly": (kind) => {
    if (kind.case === "roundResolved") kind.value.winner = Seat.TWO;
  },
  "the result does not follow from the rounds": (kind) => {
    if (kind.case === "matchEnded") kind.value.winner = Seat.TWO;
  },
};

async function replay(page: Page, events: GameEvent[]): Promise<void> {
  const frames = events.map((event) => encodeEnvelope(0, toBinary(GameEventSchema, event)));
  const body = Buffer.concat([...frames, encodeEnvelope(0x80, Buffer.from("grpc-status:0\r\n"))]);
  await page.route("**/Watch", (route) => route.fulfill({ contentType: "application/grpc-web+proto", body }));
  await page.reload();
}

test("every forgery raises the alarm", async ({ visit, server }) => {
  const [ann, bob] = await friends(visit, ["1"]);
  await Promise.all([move(ann, "Rock"), move(bob, "Scissors")]);
  await expect(verdict(ann)).toContainText("You win the match!");
  const matchId = ann.url().replace(/.*=/, "");
  const honest: Uint8Array[] = [];
  for await (const event of (await server.guest("")).games.watch({ matchId, afterSequence: 0 })) {
    if (event.kind.case === "matchStarted") event.kind.value.yourSeat = Seat.ONE;
    honest.push(toBinary(GameEventSchema, event));
  }
  const copy = () => honest.map((bytes) => fromBinary(GameEventSchema, bytes));

  await replay(ann, copy());
  await expect(ann.getByText("Verified fair")).toBeVisible();
  for (const [fault, forge] of Object.entries(FORGERIES)) {
    const events = copy();
    for (const { kind } of events) forge(kind, matchId);
    await replay(ann, events);
    await expect(ann.getByRole("alert").filter({ hasText: "Do not trust this match" })).toContainText(fault);
    await expect(ann.getByText("Verified fair")).toBeHidden();
  }
});

test("the page's commitments are the published ones", () => {
  type Vector = Record<"match_id" | "seat" | "gesture" | "salt" | "commitment", string> & { round: number };
  const file = new URL("../../docs/commitment-vectors.json", import.meta.url);
  const vectors = JSON.parse(readFileSync(file, "utf8")) as Vector[];
  expect(vectors).toHaveLength(12);
  for (const vector of vectors) {
    const seat = Seat[vector.seat.replace("SEAT_", "") as keyof typeof Seat];
    const gesture = Gesture[vector.gesture.replace("GESTURE_", "") as keyof typeof Gesture];
    expect(commitment(vector.match_id, vector.round, seat, { gesture, salt: vector.salt })).toBe(vector.commitment);
  }
});
