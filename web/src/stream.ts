// An event stream that outlives its connections.

import type { CallOptions } from "@connectrpc/connect";
import type { GameEvent } from "../gen/rps/v1/game_pb";
import { isWorthRetrying, PATIENCE_MS, pause, setStuck } from "./api";

/** The server sends a heartbeat after 15 s of silence, so this much means a dead connection. */
const SILENCE_MS = 25_000;

/** Calls `open` again after every break, so `open` must ask for what comes next. */
export async function* events(
  signal: AbortSignal,
  open: (options: CallOptions) => AsyncIterable<GameEvent>,
): AsyncGenerator<GameEvent> {
  try {
    for (;;) {
      signal.throwIfAborted();
      const attempt = new AbortController();
      const drop = () => attempt.abort();
      // A tab that has slept cannot tell whether its connection still works.
      const wake = () => {
        if (!document.hidden) attempt.abort("woke");
      };
      signal.addEventListener("abort", drop, { signal: attempt.signal });
      document.addEventListener("visibilitychange", wake, { signal: attempt.signal });
      addEventListener("online", wake, { signal: attempt.signal });
      addEventListener("offline", drop, { signal: attempt.signal });
      let watchdog = setTimeout(drop, PATIENCE_MS);
      try {
        for await (const event of open({ signal: attempt.signal, timeoutMs: 0 })) {
          clearTimeout(watchdog);
          watchdog = setTimeout(drop, SILENCE_MS);
          setStuck(open);
          yield event;
        }
        return;
      } catch (error) {
        if (signal.aborted || !isWorthRetrying(error)) throw error;
        if (attempt.signal.reason === "woke") continue;
        setStuck(open, error);
      } finally {
        clearTimeout(watchdog);
        drop();
      }
      await pause();
    }
  } finally {
    setStuck(open);
  }
}
