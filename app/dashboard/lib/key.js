// The API key, which is asked for at the first 401 and kept until the tab closes.

import { ask } from "./dialog.js";
import { h } from "./dom.js";

const ITEM = "talweg.key";
let question;

export function storedKey() {
  return sessionStorage.getItem(ITEM);
}

/** Requests that are refused together share one question. */
export function askForKey() {
  question ??= askOnce().finally(() => (question = null));
  return question;
}

async function askOnce() {
  const input = h("input", {
    type: "password",
    autocomplete: "off",
    required: true,
    pattern: "[ -~]+",
  });
  const answered = await ask("This Talweg needs its API key", "Continue", [
    h("p.muted", "Whoever runs it has set the key. This tab remembers it until you close it."),
    storedKey() && h("p.notice.bad", { role: "alert" }, "That key is not the right one."),
    h("label.field", h("span", "API key"), input),
  ]);
  if (!answered) throw new Error("This Talweg needs its API key. Try again to enter it.");
  sessionStorage.setItem(ITEM, input.value.trim());
}
