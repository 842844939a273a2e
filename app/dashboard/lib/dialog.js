import { h } from "./dom.js";

/** Shows a modal question, and tells whether the user went ahead. */
export function ask(title, answer, content, { closesOnNavigation = false } = {}) {
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h(
      "form.stack",
      { method: "dialog" },
      h("h2", title),
      content,
      h(
        "div.actions",
        h("button", { type: "button", onclick: () => dialog.close() }, "Not now"),
        h("button.primary", { value: "yes" }, answer),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  const close = () => dialog.close();
  if (closesOnNavigation) addEventListener("hashchange", close);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("hashchange", close);
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
