// What a page or a part of it shows while it has nothing else to show.

import { h, show } from "../lib/dom.js";
import { STATES } from "../lib/words.js";
import { icon } from "./icons.js";

export function loadingPage() {
  return h("div.skeleton", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
}

export function loading(text) {
  return h("p.loading", { role: "status" }, text);
}

export function emptyState(heading, text, action, symbol = "curve") {
  return h("section.card.empty", icon(symbol), heading, h("p.muted", text), action);
}

export function errorState(error, retry) {
  const [title, action] =
    error.status === 404
      ? ["Not found", h("a.button", { href: "#/" }, "Go to the start")]
      : ["This page could not load", h("button", { onclick: retry }, "Try again")];
  return emptyState(h("h1", title), error.message, action, "warning");
}

export function notice(tone, ...content) {
  const role = tone === "bad" && "alert";
  return h(`div.notice.${tone}`, { role }, icon(tone), h("div", content));
}

export function warnings(notes) {
  if (!notes.length) return null;
  return notice(
    "warning",
    h(
      "ul",
      notes.map((note) => h("li", note.detail)),
    ),
  );
}

export function badge(state) {
  const [words, tone] = STATES[state] ?? [state, "neutral"];
  return h(`span.badge.${tone}`, words);
}

/** An element whose `load` shows a wait, and then the outcome of the latest work it was given. */
export function outlet() {
  const element = h("div.stack");
  let latest;
  element.load = async (waiting, work) => {
    const mine = (latest = work());
    if (waiting) show(element, loading(waiting));
    const content = await mine.catch((error) => notice("bad", error.message));
    if (mine === latest) show(element, content);
  };
  return element;
}
