// The server's clients, and what to do when a call fails.

import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";
import { GameService } from "../gen/rps/v1/game_pb";
import { PlayerService } from "../gen/rps/v1/player_pb";
import { find, say } from "./dom";
import { me, setAside } from "./identity";
import { go, here } from "./route";
import { notify } from "./widgets";

export const PATIENCE_MS = 8_000;

const sign: Interceptor = (next) => async (request) => {
  const identity = request.header.has("authorization") ? undefined : me();
  if (identity) request.header.set("authorization", `Bearer ${identity.token}`);
  try {
    return await next(request);
  } catch (error) {
    if (identity && identity === me() && isRefusal(error, Code.Unauthenticated)) {
      setAside(identity);
      // Nobody should find themselves in a queue as someone else.
      go(here().has("search") ? "" : location.hash, "replace");
      notify(
        identity.kind === "login"
          ? "Your login is no longer valid. Sign in again from the site that sent you here."
          : `This server no longer knows ${identity.name}. Your next match starts a new player.`,
      );
    }
    throw error;
  }
};

const transport = createGrpcWebTransport({
  baseUrl: new URL(".", location.href).href,
  defaultTimeoutMs: PATIENCE_MS,
  interceptors: [sign],
});
export const games = createClient(GameService, transport);
export const players = createClient(PlayerService, transport);

/** The server's own errors carry details. Any other is the network's. */
export function isRefusal(error: unknown, code: Code): boolean {
  return error instanceof ConnectError && error.details.length > 0 && error.code === code;
}

export function isWorthRetrying(error: unknown): boolean {
  const { code, details } = ConnectError.from(error);
  return details.length === 0 || code === Code.Unavailable || code === Code.ResourceExhausted;
}

export function explain(error: unknown): string {
  const text = ConnectError.from(error).rawMessage;
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}

const UNREACHABLE = "Cannot reach the server. Still trying… If this game is open in many tabs, close a few.";
const stuck = new Map<object, string>();

/** The banner stays up while any call is stuck. Without an `error`, this one no longer is. */
export function setStuck(call: object, error?: unknown): void {
  if (error === undefined) stuck.delete(call);
  else stuck.set(call, isRefusal(error, Code.ResourceExhausted) ? `${explain(error)} Still trying…` : UNREACHABLE);
  say(find("#offline"), [...stuck.values()][0] ?? "");
}

/** Of a random length by default, so that a server's clients do not all come back at once. */
export function pause(ms = 300 + Math.random() * 900): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Repeats a call until the server answers it or `signal` is aborted. */
export async function insist<T>(
  signal: AbortSignal,
  call: (options: { signal: AbortSignal }) => Promise<T>,
): Promise<T> {
  try {
    for (;;) {
      try {
        const answer = await call({ signal });
        signal.throwIfAborted();
        return answer;
      } catch (error) {
        if (signal.aborted || !isWorthRetrying(error)) throw error;
        setStuck(call, error);
        await pause();
      }
    }
  } finally {
    setStuck(call);
  }
}

/** For work that nothing awaits: a failure is shown, unless the player has moved on. */
export function inBackground(signal: AbortSignal, work: Promise<unknown>): void {
  work.catch((error: unknown) => {
    if (!signal.aborted) notify(explain(error));
  });
}
