// The gestures as cartoon gloves, drawn here so that they need no font.

import { Gesture } from "../gen/rps/v1/rules_pb";
import { h, svg } from "./dom";

const PALM = "M33 54H73.5V65Q73.5 78 60 78H47Q33 78 33 65Z";
const THUMB = "M36 72Q26 66 17 53";
const CUFF = "M41 90H66";

/** Layers from back to front. Each is a thick stroke on a thicker one, which leaves an outline. */
const GLOVES: Partial<Record<Gesture, string[]>> = {
  [Gesture.ROCK]: [
    "M33 42H73.5V65Q73.5 78 60 78H47Q33 78 33 65Z",
    "M32 34V50M46 30V50M60 31V52M74 36V53",
    "M24 52Q24 65 36 64L50 62",
  ],
  [Gesture.PAPER]: [`${PALM}${THUMB}M33 54L30 22M46.5 54L46 13M60 54L62 17M73.5 56L78 30`],
  [Gesture.SCISSORS]: [`${PALM}M34 54L24 18M47 54L54 13`, "M61 47V59M74.5 50V60", "M29 62Q33 70 52 66"],
  [Gesture.SPOCK]: [`${PALM}M36 74Q24 70 13 60M33 54L22 23M45 50L33 14M61 50L72 15M73.5 56L84 27`],
  [Gesture.LIZARD]: ["M47 78Q53 64 50 48L38 37L15 39Q34 19 54 21Q76 24 76 46Q76 62 61 78ZM50 62L21 59L50 60Z"],
};

export function glove(gesture: Gesture): SVGElement {
  const layers = [...(GLOVES[gesture] ?? [PALM]), CUFF];
  const strokes = layers.flatMap((d) => [svg("path", { d, class: "outline" }), svg("path", { d, class: "leather" })]);
  if (gesture === Gesture.LIZARD) strokes.push(svg("circle", { cx: 48, cy: 30, r: 3.5 }));
  return svg("svg", { viewBox: "0 0 100 100", class: "glove", "aria-hidden": "true" }, ...strokes);
}

/** A glove on its gesture's colour. */
export function token(gesture = Gesture.UNSPECIFIED): HTMLElement {
  return h("span", `token gesture-${gesture}`, glove(gesture));
}

const ICONS = {
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  shield: "M12 3l8 3v6c0 4-3 8-8 9-5-1-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  question: "M8.5 9a3.5 3.5 0 1 1 5 3.2c-1 .5-1.5 1.2-1.5 2.3M12 18v.01",
  link: "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1M14 10a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
  bolt: "M13 3L5 14h6l-1 7 9-11h-6z",
  cup: "M7 4h10v6a5 5 0 0 1-10 0zM7 6H3q0 6 4 6M17 6h4q0 6-4 6M12 15v5M8 20h8",
  die: "M4 4h16v16H4zM8.5 8.5v.01M12 12v.01M15.5 15.5v.01",
  robot: "M4 8h16v12H4zM12 8V4M9 12v1M15 12v1M9.5 16.5h5",
};

export type Icon = keyof typeof ICONS;

export function icon(name: Icon): SVGElement {
  return svg("svg", { viewBox: "0 0 24 24", class: "icon", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
}
