// Shows the screen that the address names. Leaving one ends its stream, so a tab never holds two.

import type { RulesetInfo } from "../gen/rps/v1/rules_pb";
import { explain, games, insist } from "./api";
import { discardOldNotes } from "./notes";
import { signIn } from "./player";
import { go, here, link } from "./route";
import { home } from "./screens/home";
import { invited } from "./screens/invitation";
import { match } from "./screens/match";
import { leaders, record } from "./screens/records";
import { search } from "./screens/search";
import { notify, show, showMessage } from "./widgets";

let leaving = new AbortController();
let rulesets: RulesetInfo[] | undefined;

async function open(signal: AbortSignal): Promise<void> {
  const address = here();
  const login = address.get("login");
  if (login !== null) {
    // At once, so that the token does not stay in the address bar.
    address.delete("login");
    history.replaceState(null, "", link(address.toString()));
    await signIn(login, signal);
    go(address.toString(), "replace");
    return;
  }
  rulesets ??= (await insist(signal, (options) => games.listRulesets({}, options))).rulesets;
  const visit = { signal, rulesets };
  const [id, code] = [address.get("match"), address.get("invite")];
  if (id) await match(visit, id);
  else if (code) await invited(visit, code);
  else if (address.has("search")) await search(visit);
  else if (address.has("history")) await record(visit);
  else if (address.has("leaders")) leaders(visit);
  else await home(visit);
}

function route(): void {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  notify("");
  show("");
  for (const tab of document.querySelectorAll<HTMLAnchorElement>("nav a")) {
    tab.ariaCurrent = tab.hash === location.hash ? "page" : null;
  }
  open(signal).catch((error: unknown) => {
    if (!signal.aborted) showMessage("That did not work", explain(error));
  });
}

discardOldNotes();
addEventListener("hashchange", route);
route();
