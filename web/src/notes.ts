// The player's own record of each move, which a reload does not lose and the server cannot rewrite.

import type { Seat } from "../gen/rps/v1/match_pb";
import type { Gesture } from "../gen/rps/v1/rules_pb";
import { inBrowser } from "./storage";

export interface Note {
  gesture: Gesture;
  salt: string;
  time: number;
  /** The server has acknowledged the move. */
  accepted?: boolean;
  /** The other side's commitment, as it stood when the gesture left this browser. */
  against?: string;
}

/** Longer than any round can last. */
const KEEP_MS = 3 * 24 * 3600 * 1000;

export function notebook(matchId: string, seat: Seat) {
  const key = (round: number) => `move.${matchId}.${seat}.${round}`;
  return {
    get: (round: number) => inBrowser.get(key(round)) as Note | undefined,
    set: (round: number, note: Note | undefined) => inBrowser.set(key(round), note),
  };
}

export function discardOldNotes(): void {
  for (const key of inBrowser.keys().filter((key) => key.startsWith("move."))) {
    const time = (inBrowser.get(key) as Note | undefined)?.time ?? 0;
    if (time < Date.now() - KEEP_MS) inBrowser.set(key, undefined);
  }
}
