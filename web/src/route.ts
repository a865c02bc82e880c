// Every screen has an address in the URL's fragment, which the browser never sends to the server.

import type { RulesetInfo } from "../gen/rps/v1/rules_pb";

export interface Visit {
  /** Aborted on leaving the screen, which ends its calls and its stream. */
  signal: AbortSignal;
  rulesets: RulesetInfo[];
}

export function here(): URLSearchParams {
  return new URLSearchParams(location.hash.slice(1));
}

export function link(fragment: string): string {
  return new URL(`#${fragment.replace(/^#/, "")}`, location.href).href;
}

export function go(fragment: string, how: "push" | "replace" = "push"): void {
  history[`${how}State`](null, "", link(fragment));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
