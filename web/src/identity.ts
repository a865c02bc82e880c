// Who is playing. A login is kept beside the guest, so that signing out brings the guest back.

import { inBrowser } from "./storage";

export interface Identity {
  kind: "guest" | "login";
  token: string;
  id: string;
  name: string;
}

let current: Identity | undefined;
const refused = new Set<string>();

/** Holds on to its answer, so that another tab cannot change the player in mid-match. */
export function me(): Identity | undefined {
  current ??= ["login", "guest"]
    .map((kind) => inBrowser.get(kind) as Identity | undefined)
    .find((stored) => stored && !refused.has(stored.token));
  return current;
}

export function become(identity: Identity): void {
  inBrowser.set(identity.kind, identity);
  current = identity;
}

export function forget(identity: Identity): void {
  // Another tab may have stored a newer token.
  if ((inBrowser.get(identity.kind) as Identity | undefined)?.token === identity.token) {
    inBrowser.set(identity.kind, undefined);
  }
  current = undefined;
}

/** A guest stays stored until replaced: the server may only have been started on the wrong store. */
export function setAside(identity: Identity): void {
  refused.add(identity.token);
  if (identity.kind === "login") forget(identity);
  current = undefined;
}
