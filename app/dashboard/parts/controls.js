import { go } from "../lib/address.js";
import { post, send } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, show } from "../lib/dom.js";
import { icon } from "./icons.js";
import { notice } from "./states.js";

/** A button that is busy while its work runs, and says why if the work fails. */
export function action(selector, label, work) {
  const toast = document.querySelector("#toast");
  const button = h(selector, { type: "button", onclick: run }, label);

  async function run() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true"; // not disabled, which would drop the keyboard's focus
    show(toast);
    try {
      await work();
    } catch (error) {
      const dismiss = h("button.small", { onclick: () => show(toast) }, "Dismiss");
      show(toast, notice("bad", h("p", error.message), dismiss));
    }
    button.ariaBusy = null;
  }

  return button;
}

/** Submits a job or a comparison, and opens its page. */
export async function submit(section, json) {
  go(`${section}/${(await send(post(`/v1/${section}`, { json }))).id}`);
}

export function deleteButton(section, id, noun, consequence) {
  return action("button", "Delete", async () => {
    const name = h("p", h("b", document.querySelector("main h1").textContent), h("small", id));
    const content = [name, h("p.muted", consequence)];
    if (!(await ask(`Delete this ${noun}?`, "Delete", content, { closesOnNavigation: true }))) return;
    await send({ method: "DELETE", path: `/v1/${section}/${id}` }).catch((error) => {
      if (error.status !== 404) throw error; // 404: another client has deleted it
    });
    go(section);
  });
}

export function downloadButton(label, request, name) {
  return action("button", label, async () => {
    const href = URL.createObjectURL(await send(request));
    h("a", { href, download: name }).click();
    URL.revokeObjectURL(href);
  });
}

export function field(label, control, hint) {
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

/** `options` are pairs of a value and its words. */
export function select(name, options, chosen) {
  return h(
    "select",
    { name },
    options.map(([value, words]) => h("option", { value, selected: value === chosen }, words)),
  );
}

export function checkbox(label, properties) {
  return h("label.check", h("input", { type: "checkbox", ...properties }), label);
}

export function dropZone(title, hint, take) {
  const input = h("input.unseen", { type: "file", onchange: () => accept(input.files) });
  const zone = h(
    "label.drop",
    {
      ondragover: (event) => hover(event, true),
      ondragleave: (event) => hover(event, false),
      ondrop: (event) => {
        hover(event, false);
        accept(event.dataTransfer.files);
      },
    },
    input,
    icon("upload"),
    h("strong", title, ", or ", h("u", "choose one")),
    h("small", hint),
  );

  function hover(event, isOver) {
    event.preventDefault();
    zone.classList.toggle("over", isOver);
  }

  function accept([file]) {
    input.value = ""; // so that the same file can be chosen again once it is mended
    if (file) take(file);
  }

  return zone;
}
