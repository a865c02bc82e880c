// Browsers withhold crypto.subtle from plain HTTP, so the hash comes from a library.

import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, randomBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { Seat } from "../gen/rps/v1/match_pb";
import { Gesture } from "../gen/rps/v1/rules_pb";

export function commitment(
  matchId: string,
  round: number,
  seat: Seat,
  hand: { gesture: Gesture; salt: string },
): string {
  const text = `rps.v1|${matchId}|${round}|SEAT_${Seat[seat]}|GESTURE_${Gesture[hand.gesture]}|${hand.salt}`;
  return bytesToHex(sha256(utf8ToBytes(text)));
}

export function randomHex(): string {
  return bytesToHex(randomBytes(32));
}
