// The folded parts of the training form. An empty field shows what Talweg chose, and why.

import { h, show } from "../lib/dom.js";
import { SETTINGS, TASKS, pairName, settingsOf } from "../lib/words.js";
import { checkbox, field, select } from "./controls.js";

const MENUS = ["task", "loss", "activation", "optimizer", "schedule"];
const HINTS = {
  task: "What the target column holds.",
  loss: "Only the pairs that fit this kind of answer.",
  hidden: "Units in each layer, such as 64, 32. Stating them gives one plain network.",
  activation: "What lets a hidden unit bend.",
  optimizer: "A stated optimizer has the defaults of Keras.",
  learning_rate: "The size of each step. Write auto to search for it.",
  schedule: "How the learning rate changes over the run.",
  epochs: "Passes over the training rows.",
  batch_size: "Rows for each step, or full.",
  validation: "A share such as 20%, or 0 for none.",
  seed: "State it to get the same run again.",
};

/** `query` holds the values to start with. Both parts have `update(preview, advice)`. */
export function advancedOptions(query) {
  const input = (name) => h("input", { name, value: query.get(name) });
  const menu = (name) => {
    // Until a preview says what fits. If that is refused, another task may be the cure.
    const known = name === "task" ? Object.entries(TASKS) : named(query.getAll(name));
    return select(name, [["", "Auto"], ...known], query.get(name));
  };
  const controls = Object.keys(HINTS).map((name) =>
    MENUS.includes(name) ? menu(name) : input(name),
  );
  const fields = controls.map((control) =>
    field(SETTINGS[control.name], control, HINTS[control.name]),
  );
  const costs = h(
    "div.fields",
    field("Cost of a false alarm", input("false_alarm"), "State both, in any one unit."),
    field("Cost of a miss", input("miss"), "The model then says yes wherever that is cheaper."),
  );

  function update({ spec, reasons }, advice) {
    const chosen = { ...settingsOf(spec), seed: "random" };
    const choices = {
      task: Object.entries(TASKS),
      loss: pairChoices(advice.pairs),
      activation: named(advice.activations),
      optimizer: named(advice.optimizers),
      schedule: named(advice.schedules),
    };
    controls.forEach((control, index) => {
      const { name, value } = control;
      const blank = value ? "Let Talweg choose" : `Auto: ${chosen[name]}`;
      if (choices[name])
        show(control, ...select(name, [["", blank], ...choices[name]], value).options);
      else control.placeholder = blank;
      control.value = value;
      show(
        fields[index].querySelector("small"),
        (name !== "validation" && reasons[name]) || HINTS[name],
      );
    });
    costs.hidden = spec.task !== "binary";
  }

  return { element: [h("div.fields", fields), costs], update };
}

export function comparisonOptions(query) {
  const input = (name, placeholder) => h("input", { name, placeholder, value: query.get(name) });
  const [optimizers, losses] = [
    checkboxes("Optimizers", "vary_optimizer", query),
    checkboxes("Losses", "vary_loss", query),
  ];
  const element = h(
    "div.stack",
    h(
      "p.muted",
      "One job runs for each combination, all on the same rows and from the same start.",
    ),
    optimizers,
    h(
      "div.fields",
      field("Learning rates", input("vary_learning_rate", "Such as 0.01, 0.001")),
      field("Batch sizes", input("vary_batch_size", "Such as 32, 256, full")),
      field("Networks", input("vary_hidden", "Such as 16; 64, 64; none")),
    ),
    losses,
  );

  function update(_, advice) {
    optimizers.offer(advice.optimizers);
    losses.offer([...new Set(advice.pairs.map((pair) => pair.loss))]);
  }

  return { element, update };
}

function checkboxes(legend, name, query) {
  const boxes = h("div.checks");
  const box = (value, checked) => checkbox(value, { name, value, checked });
  const inputs = () => [...boxes.querySelectorAll("input")];
  show(
    boxes,
    query.getAll(name).map((value) => box(value, true)),
  );

  function offer(values) {
    if (String(values) === String(inputs().map((input) => input.value))) return; // keep the focus
    const ticked = inputs()
      .filter((input) => input.checked)
      .map((input) => input.value);
    show(
      boxes,
      values.map((value) => box(value, ticked.includes(value))),
    );
  }

  return Object.assign(h("fieldset", h("legend", legend), boxes), { offer });
}

/** A loss's first pair is its usual one. It needs no stated output, which would state a model. */
function pairChoices(pairs) {
  return pairs.map((pair) => {
    const isUsual = pair === pairs.find((other) => other.loss === pair.loss);
    return [isUsual ? pair.loss : `${pair.loss}/${pair.output_activation}`, pairName(pair)];
  });
}

function named(names) {
  return names.map((name) => [name, name]);
}
