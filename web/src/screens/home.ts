// The first screen: choose the rules and an opponent.

import { Computer_Level as Level } from "../../gen/rps/v1/game_pb";
import { Sealing } from "../../gen/rps/v1/match_pb";
import { Ruleset } from "../../gen/rps/v1/rules_pb";
import { games, insist } from "../api";
import { type Icon, icon, token } from "../art";
import { fill, h } from "../dom";
import { me } from "../identity";
import { nameplate } from "../player";
import type { Visit } from "../route";
import { inBrowser } from "../storage";
import { choice, form, show } from "../widgets";
import { rulesetName } from "../words";
import { matchRow } from "./records";
import { join, type Wish } from "./search";

const LENGTHS = [1, 2, 3, 4, 5].map((firstTo): [number, string] => [firstTo, String(2 * firstTo - 1)]);
/** Longer than the default: whoever sent the link may still be in another app when it is opened. */
const INVITED_MOVE_TIME = { seconds: 180n };

export async function home({ signal, rulesets }: Visit): Promise<void> {
  const settings = { ruleset: Ruleset.CLASSIC, firstTo: 2, ...(inBrowser.get("settings") as object | undefined) };
  const hero = h("div", "hero");
  const drawHero = () =>
    fill(hero, ...(rulesets.find((info) => info.ruleset === settings.ruleset)?.gestures.map(token) ?? []));
  const set = (change: Partial<typeof settings>) => {
    inBrowser.set("settings", Object.assign(settings, change));
    drawHero();
  };
  const mode = (picture: Icon, name: string, detail: string, wish: () => Wish) =>
    h(
      "button",
      { className: `mode ${picture}`, onclick: () => join(wish()) },
      icon(picture),
      h("strong", {}, name),
      h("span", {}, detail),
    );
  const computer = (level: Level) => (): Wish => ({ settings, opponent: { case: "computer", value: { level } } });
  const code = h("input", { required: true, autocomplete: "off", spellcheck: false, placeholder: "XXXXX-XXXXX" });
  // Before drawing, or the list would push the buttons from under a finger.
  const live = me()
    ? (await insist(signal, (options) => games.listMatches({ live: true, pageSize: 5 }, options))).matches
    : [];

  drawHero();
  show(
    "",
    hero,
    h("h1", "title", "Rock Paper Scissors"),
    live.length > 0 && h("section", "list", h("h2", {}, "Still going"), h("ul", {}, ...live.map(matchRow))),
    h(
      "div",
      "card setup",
      nameplate(signal),
      choice(
        "Rules",
        rulesets.map(({ ruleset }) => [ruleset, rulesetName(ruleset)]),
        settings.ruleset,
        (ruleset) => set({ ruleset }),
      ),
      choice("Best of", LENGTHS, settings.firstTo, (firstTo) => set({ firstTo })),
    ),
    h(
      "div",
      "modes",
      mode("link", "Invite a friend", "Send a link. Not even the server can peek.", () => ({
        settings: { ...settings, sealing: Sealing.COMMIT_REVEAL, moveTime: INVITED_MOVE_TIME },
        opponent: { case: "invite", value: {} },
      })),
      mode("bolt", "Quick match", "Whoever is here now", () => ({ settings, opponent: { case: "quick", value: {} } })),
      mode("cup", "Rated match", "Best of 5, for the ranks", () => ({
        settings: { ruleset: settings.ruleset },
        opponent: { case: "quick", value: { rated: true } },
      })),
      mode("die", "Random computer", "Pure luck", computer(Level.RANDOM)),
      mode("robot", "Expert computer", "Learns your habits", computer(Level.EXPERT)),
    ),
    form(
      () => join({ opponent: { case: "inviteCode", value: code.value } }),
      h("div", "row code", h("label", "field", "Got an invitation code?", code), h("button", "button", "Join")),
    ),
  );
}
