import { createHash } from "node:crypto";

export function commitment(matchId: string, round: number, seat: string, gesture: string, salt: string): string {
  return createHash("sha256").update(`rps.v1|${matchId}|${round}|${seat}|${gesture}|${salt}`).digest("hex");
}
