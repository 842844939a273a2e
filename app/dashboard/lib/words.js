// Plain words for the API's names. A name that is not listed is shown as it is.

import { count, counted, decimals, literal, number, percent, shortPercent } from "./format.js";
import { RELATIVE_METRICS } from "./relative-metrics.js";

export const TASKS = {
  regression: "A quantity",
  binary: "Yes or no",
  multiclass: "One of several classes",
  multilabel: "Several labels",
};

/** Each status and verdict has its words and its tone. */
export const STATES = {
  queued: ["Queued", "neutral"],
  running: ["Running", "live"],
  succeeded: ["Finished", "neutral"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", "neutral"],
  healthy: ["Healthy", "good"],
  possible_leak: ["Possible leak", "warning"],
  diverged: ["Diverged", "bad"],
  rate_too_high: ["Rate too high", "warning"],
  rate_too_low: ["Rate too low", "warning"],
  overfitting: ["Overfitting", "warning"],
  still_improving: ["Still improving", "warning"],
  no_better_than_baseline: ["No better than baseline", "bad"],
};

export const VERDICTS = {
  healthy: "Training went well",
  possible_leak: "The score may be too good: a column may reveal the target",
  diverged: "Training blew up",
  rate_too_high: "The learning rate is too high",
  rate_too_low: "The learning rate is too low",
  overfitting: "The model began to memorise its rows",
  still_improving: "It was still improving when it stopped",
  no_better_than_baseline: "The model is no better than a constant guess",
};

const METRICS = {
  loss: ["Loss", "Lower is better"],
  accuracy: ["Accuracy", "Answers that are right", percent],
  precision: ["Precision", "Flagged rows that are real", percent],
  recall: ["Recall", "Real cases that are found", percent],
  f1: ["F1", "Precision and recall in one", decimals],
  roc_auc: ["ROC AUC", "How well it ranks; 1 is perfect", decimals],
  pr_auc: ["PR AUC", "Precision over all thresholds", decimals],
  mae: ["Average error", "MAE, in the target's unit"],
  rmse: ["RMSE", "Large errors count for more"],
  r2: ["R²", "Variation explained", decimals],
  coverage: ["Coverage", "Values inside the band", percent],
  ...RELATIVE_METRICS,
};

export function metric(name) {
  const [title, meaning, format = number] = METRICS[name] ?? [name];
  return { title, meaning, format: (value) => (value == null ? number(value) : format(value)) };
}

export const SETTINGS = {
  task: "Kind of answer",
  loss: "Loss and output",
  hidden: "Hidden layers",
  activation: "Activation",
  members: "Networks averaged",
  dropout: "Dropout",
  optimizer: "Optimizer",
  learning_rate: "Learning rate",
  weight_decay: "Weight decay",
  schedule: "Rate schedule",
  epochs: "Epochs",
  early_stopping: "Early stopping",
  batch_size: "Batch size",
  validation: "Held-out rows",
  features: "Inputs",
  seed: "Seed",
};

const AUTO = "auto";

/** A spec's value for each of the SETTINGS, as text. A suggestion's null fields are "auto". */
export function settingsOf(spec) {
  const { model, optimizer, early_stopping: stopping } = spec;
  return {
    task: TASKS[spec.task],
    loss: pairName({ loss: spec.loss.name, output_activation: model?.output_activation ?? AUTO }),
    hidden: model ? layers(model.hidden) : AUTO,
    activation: model ? model.activation : AUTO,
    members: model ? literal(model.members) : AUTO,
    dropout: model ? literal(model.dropout || "off") : AUTO,
    optimizer: optimizer?.name ?? AUTO,
    learning_rate: optimizer ? literal(optimizer.learning_rate) : AUTO,
    weight_decay: optimizer ? literal(optimizer.weight_decay || "off") : AUTO,
    schedule: spec.schedule?.name ?? AUTO,
    epochs: spec.epochs ? count(spec.epochs) : AUTO,
    early_stopping: stopping ? `after ${counted(stopping.patience, "epoch")} of no gain` : "off",
    batch_size: literal(spec.batch_size ?? AUTO),
    validation: heldOut(spec.validation),
    features: spec.features ?? AUTO,
    seed: literal(spec.seed),
  };
}

export function pairName({ loss, output_activation }) {
  return `${loss} · ${output_activation}`;
}

export function targetOf(spec) {
  return literal(spec.target ?? "y");
}

export function datasetName(dataset) {
  return dataset.name ?? "Posted rows";
}

/** What sets one job of a comparison apart: "adam · rate 0.01". */
export function variantName(varied) {
  const words = {
    learning_rate: (rate) => `rate ${rate}`,
    batch_size: (size) => `batch ${size}`,
    hidden: (sizes) => `layers ${layers(sizes)}`,
  };
  return Object.entries(varied)
    .map(([name, value]) => (words[name] ?? choiceName)(value))
    .join(" · ");
}

/** A loss or an optimizer: its name, or an object with its parameters too. */
function choiceName(choice) {
  if (!choice.name) return choice;
  const { name, params, ...others } = choice;
  const stated = Object.entries({ ...params, ...others }).filter(([, value]) => value);
  return `${name} (${stated.map((entry) => entry.join(" ")).join(", ")})`;
}

function layers(sizes) {
  return sizes.join(", ") || "none";
}

function heldOut(validation) {
  if (!validation) return "none";
  if (validation.dataset) return "a separate dataset";
  const share = validation.folds ? `${validation.folds} folds` : shortPercent(validation.fraction);
  return `${share}, ${validation.column ? `by ${validation.column}` : validation.by}`;
}
