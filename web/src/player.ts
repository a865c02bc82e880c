// Getting a player: a new guest, or a login that the operator's site hands over.

import { inBackground, insist, players } from "./api";
import { h } from "./dom";
import { become, forget, me } from "./identity";
import { go } from "./route";
import { inTab } from "./storage";
import { ask, button } from "./widgets";

export async function ensurePlayer(signal: AbortSignal): Promise<void> {
  if (me()) return;
  const name = inTab.get("name") as string | undefined;
  const { token, player } = await insist(signal, (options) => players.createGuest({ name }, options));
  if (player) become({ kind: "guest", token, id: player.id, name: player.name });
}

/** Anyone can make such a link, so it changes the player only with consent. */
export async function signIn(token: string, signal: AbortSignal): Promise<void> {
  if (!/^[\w-]+\.[\w-]+\.[\w-]+$/.test(token)) throw new Error("that login link does not hold a JWT");
  const headers = { authorization: `Bearer ${token}` };
  const { player } = await insist(signal, (options) => players.getProfile({}, { ...options, headers }));
  if (!player) return;
  const detail = "Go on only if you came from a site where this is your account.";
  if (player.id === me()?.id || (await ask(`Sign in as ${player.name}?`, detail, "Sign in"))) {
    become({ kind: "login", token, id: player.id, name: player.name });
  }
}

/** Who is playing, or a field for a newcomer's name. */
export function nameplate(signal: AbortSignal): HTMLElement {
  const identity = me();
  if (!identity) {
    const value = (inTab.get("name") as string | undefined) ?? "";
    const oninput = () => inTab.set("name", field.value);
    const field = h("input", { value, maxLength: 32, placeholder: "Or we make one up", oninput });
    return h("label", "field", "Your name", field);
  }
  const leave = async () => {
    const detail = `A new name is a new player. You cannot get back to ${identity.name}'s matches and rating.`;
    if (identity.kind === "guest" && !(await ask("Start afresh?", detail, "Start afresh"))) return;
    forget(identity);
    go(location.hash, "replace");
  };
  const change = button(
    identity.kind === "login" ? "Sign out" : "Change",
    () => inBackground(signal, leave()),
    "plain",
  );
  return h("div", "field", "Playing as", h("div", "nameplate", h("strong", {}, identity.name), change));
}
