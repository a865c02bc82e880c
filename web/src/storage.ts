// JSON in the browser's storage, or in memory where that is blocked or full.

import { notify } from "./widgets";

function shelf(storage: () => Storage) {
  const unsaved = new Map<string, unknown>();
  return {
    get(key: string): unknown {
      try {
        return unsaved.get(key) ?? JSON.parse(storage().getItem(`rps.${key}`) ?? "null") ?? undefined;
      } catch {
        return undefined;
      }
    },
    /** `undefined` removes the key. */
    set(key: string, value: unknown): void {
      unsaved.delete(key);
      try {
        if (value === undefined) storage().removeItem(`rps.${key}`);
        else storage().setItem(`rps.${key}`, JSON.stringify(value));
      } catch {
        unsaved.set(key, value);
        notify("This browser will not let the game save anything, so a reload would cost you your match.");
      }
    },
    keys(): string[] {
      try {
        return Object.keys(storage()).flatMap((key) => (key.startsWith("rps.") ? key.slice("rps.".length) : []));
      } catch {
        return [];
      }
    },
  };
}

export const inBrowser = shelf(() => localStorage);
export const inTab = shelf(() => sessionStorage);
