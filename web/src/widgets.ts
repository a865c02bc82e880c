// The pieces that several screens share.

import { type Child, fill, find, h, say } from "./dom";

export function setTitle(title: string): void {
  document.title = title ? `${title} · Rock Paper Scissors` : "Rock Paper Scissors";
}

/** Focus moves to the new screen, so that a keyboard or a screen reader starts at its top. */
export function show(title: string, ...children: Child[]): void {
  setTitle(title);
  fill(find("main"), ...children);
  find("main").focus({ preventScroll: true });
  scrollTo(0, 0);
}

export function showMessage(title: string, text: string): void {
  show(title, h("section", "card", h("h1", {}, title), h("p", {}, text), linkButton("Back to the start", "#")));
}

/** Stays until the next screen. */
export function notify(text: string): void {
  say(find("#notice"), text);
}

export function button(label: string, onclick: () => void, className = ""): HTMLButtonElement {
  return h("button", { type: "button", className: `button ${className}`, onclick }, label);
}

export function linkButton(label: string, href: string): HTMLElement {
  return h("a", { className: "button", href }, label);
}

export function form(submit: () => void, ...children: Child[]): HTMLElement {
  const onsubmit = (event: Event) => {
    event.preventDefault();
    submit();
  };
  return h("form", { onsubmit }, ...children);
}

export function choice<T>(legend: string, options: [T, string][], chosen: T, choose: (value: T) => void): HTMLElement {
  const radios = options.map(([value, label]) =>
    h(
      "label",
      {},
      h("input", { type: "radio", name: legend, checked: value === chosen, onchange: () => choose(value) }),
      label,
    ),
  );
  return h("fieldset", {}, h("legend", {}, legend), h("div", "segments", ...radios));
}

/** Unlike `confirm`, this leaves the page running: a reveal may fall due meanwhile. */
export function ask(question: string, detail: string, yes: string): Promise<boolean> {
  const buttons = h(
    "div",
    "row",
    button("Cancel", () => dialog.close()),
    button(yes, () => dialog.close("yes"), "primary"),
  );
  const dialog = h(
    "dialog",
    { className: "card", ariaLabel: question },
    h("h2", {}, question),
    h("p", {}, detail),
    buttons,
  );
  find("main").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

export function linkToShare(label: string, url: string): HTMLElement {
  const field = h("input", { readOnly: true, value: url, onfocus: () => field.select() });
  const status = h("p", { className: "quiet", role: "status" });
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(url);
      return true;
    } catch {
      field.select();
      // eslint-disable-next-line @typescript-eslint/no-deprecated -- the only way to copy over plain HTTP
      return document.execCommand("copy");
    }
  };
  const copier = button(
    "Copy",
    () => void copy().then((done) => say(status, done ? "Copied" : "Copy it from the field")),
    "primary",
  );
  return h("div", "share", h("div", "row", h("label", "field", label, field), copier), status);
}
