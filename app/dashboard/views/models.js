import { h } from "../lib/dom.js";
import { NOTHING } from "../lib/format.js";
import { TASKS, targetOf } from "../lib/words.js";
import { when } from "../parts/layout.js";
import { listing } from "../parts/listing.js";
import { lossCell } from "../parts/scores.js";

export function modelsView(visit) {
  const aliases = (model) => model.aliases.map((alias) => h("span.tag", alias));
  return listing(visit, {
    section: "models",
    title: "Models",
    about: "Open one to predict new rows with it.",
    empty: ["No models yet", "Each job that finishes leaves one here.", ["Train a model", "#/"]],
    columns: [
      ["Predicts", (model) => h("a", { href: `#/models/${model.id}` }, targetOf(model.spec))],
      ["Kind of answer", (model) => TASKS[model.task], "whole"],
      ["Aliases", (model) => (model.aliases.length ? aliases(model) : NOTHING)],
      ["Loss", (model) => lossCell(model.scores), "number"],
      ["Created", (model) => when(model.created_at), "number muted"],
    ],
  });
}
