import { curl } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";

/** `facts` stand in one line under the title. */
export function pageHead(title, facts, ...actions) {
  const line = h(
    "p.facts",
    facts.filter(Boolean).map((fact) => h("span", fact)),
  );
  return h("header.head", h("div", h("h1", title), line), h("div.actions", actions));
}

export function card(title, subtitle, ...content) {
  const head = h("header", h("h2", title), subtitle && h("p.muted", subtitle));
  return h("section.card.stack", head, content);
}

export function folded(title, ...content) {
  return h("details", h("summary", title), h("div.stack", content));
}

/** Each column is `[heading, cell(row, index), class]`; one that is `false` is left out. */
export function table(label, columns, rows) {
  const shown = columns.filter(Boolean);
  const headings = shown.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const lines = rows.map((row, index) =>
    h(
      "tr",
      shown.map(([, cell, kind]) => h("td", { class: kind }, cell(row, index))),
    ),
  );
  return scroller(label, h("table", h("thead", h("tr", headings)), h("tbody", lines)));
}

/** A box that scrolls, also by keyboard, where its content does not fit. */
export function scroller(label, content) {
  return h("div.scroller", { role: "region", "aria-label": label, tabindex: 0 }, content);
}

export function twoLines(first, second) {
  return [first, second && h("small", second)];
}

export function definitions(pairs) {
  return h(
    "dl",
    pairs.map(([term, value]) => h("div", h("dt", term), h("dd", value))),
  );
}

export function when(moment) {
  return h("time", { datetime: moment, title: new Date(moment).toLocaleString() }, ago(moment));
}

export function curlLine(purpose, request) {
  const code = h("code", curl(request));
  const button = h("button.small", { type: "button", onclick: copy }, "Copy");

  async function copy() {
    getSelection().selectAllChildren(code);
    if (!navigator.clipboard) return; // plain HTTP has none: the selection is left to copy
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }

  return h("div.curl", h("span", purpose), h("pre", { tabindex: 0 }, code), button);
}
