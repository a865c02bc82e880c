// Checks the bot's commitments against the published ones: npx tsx check-vectors.ts FILE

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { commitment } from "./commitment";

type Vector = Record<"match_id" | "seat" | "gesture" | "salt" | "commitment", string> & { round: number };

const vectors = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8")) as Vector[];
for (const vector of vectors) {
  assert.equal(commitment(vector.match_id, vector.round, vector.seat, vector.gesture, vector.salt), vector.commitment);
}
console.log(`${vectors.length} vectors hold`);
