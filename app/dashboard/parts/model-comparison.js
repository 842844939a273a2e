// The card that compares a model with a reference model on new labelled rows.

/** @import { Alias, DatasetSummary, Evaluation, Model, Page } from "../lib/responses.js" */
/** @import { Tone } from "./states.js" */

import { withQuery } from "../lib/address.js";
import { get, post, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { getFieldText } from "../lib/forms.js";
import { targetOf } from "../lib/words.js";
import { field, select } from "./controls.js";
import { card, curlLine, definitions } from "./layout.js";
import { createSourceForm } from "./source-form.js";
import { notice, warnings } from "./states.js";

const MAX_MODEL_COUNT = 100;

/**
 * @param {Model} model
 * @param {Promise<Page<DatasetSummary>>} datasets
 * @param {AbortSignal} signal
 */
export function createComparisonCard(model, datasets, signal) {
  const referenceSelect = select("reference", [["", "Choose a model"]]);
  referenceSelect.required = true;
  const referenceHint = h("span", "An alias or a model with the same target.");
  fetchReferenceOptions(model, signal).then(
    (options) => {
      referenceSelect.append(...options);
      if (!options.length) show(referenceHint, "No other model has this target. Train one first.");
    },
    (error) => show(referenceHint, `Cannot list the models. ${error.message}`),
  );

  return card(
    "Is it better than another model?",
    "Scores both models on the same new rows. Rows that either was trained on are excluded.",
    createSourceForm({
      label: "Compare the models",
      fileHint: `New rows, with the column ${targetOf(model.spec)}`,
      datasets,
      fields: h(
        "div.fields.wide-fields",
        field("Compare with", referenceSelect, referenceHint),
        field(
          "Cluster by",
          h("input", { name: "cluster_by", placeholder: "A column (optional)" }),
          "If rows share a day or a customer, name that column, or the verdict is overconfident.",
        ),
      ),
      async submit({ name, body }, fields) {
        const reference = getFieldText(fields, "reference") ?? "";
        const clusterColumn = getFieldText(fields, "cluster_by");
        const query = { reference, cluster_by: clusterColumn };
        const request = post(withQuery(`/v1/models/${model.id}/evaluate`, query), body);
        const evaluation = await send(request, signal);
        return [
          renderEvaluation(evaluation, { sourceName: name, reference, clusterColumn }),
          curlLine("Run this comparison", request),
        ];
      },
    }),
  );
}

/**
 * Returns an option for each alias and recent model that may be comparable with `model`.
 * @param {Model} model
 * @param {AbortSignal} signal
 */
async function fetchReferenceOptions(model, signal) {
  /** @type {[{ items: Alias[] }, Page<Model>]} */
  const [aliases, models] = await Promise.all([
    send(get("/v1/aliases"), signal),
    send(get(`/v1/models?limit=${MAX_MODEL_COUNT}`), signal),
  ]);
  /** @param {Model} other */
  const isComparable = (other) =>
    other.id !== model.id &&
    other.task === model.task &&
    targetOf(other.spec) === targetOf(model.spec);
  const excludedIds = new Set(
    [model, ...models.items].filter((other) => !isComparable(other)).map(({ id }) => id),
  );
  return [
    ...aliases.items
      .filter(({ model_id: modelId }) => !excludedIds.has(modelId))
      .map(({ name }) => h("option", { value: name }, `${name} (alias)`)),
    ...models.items.filter(isComparable).map(({ id, created_at: createdAt }) => {
      const creationTime = new Date(createdAt).toLocaleString("en-GB", {
        dateStyle: "medium",
        timeStyle: "short",
      });
      return h("option", { value: id }, `${creationTime} · ${id}`);
    }),
  ];
}

/**
 * @param {Evaluation} evaluation
 * @param {{ sourceName: string, reference: string, clusterColumn?: string }} parameters
 */
function renderEvaluation(evaluation, { sourceName, reference, clusterColumn }) {
  const { loss, value, n: rowCount, reference_model_id: referenceId } = evaluation;
  const { verdict, difference, confidence_interval: interval } = evaluation.reference;
  const { value: referenceValue, cluster_count: clusterCount = 0 } = evaluation.reference;
  /** @type {Record<typeof verdict, [Tone, string]>} */
  const headlines = {
    better: ["good", `This model is better than ${reference}.`],
    worse: ["warning", `This model is worse than ${reference}.`],
    inconclusive: [
      "neutral",
      `These rows do not show whether this model or ${reference} is better.`,
    ],
  };
  const [tone, headline] = headlines[verdict];
  const sentences = [
    `On these rows, this model's loss is ${formatDifference(difference)}.`,
    "A lower loss is better.",
    interval &&
      `Allowing for chance, the true difference is ${formatInterval(interval)} (95% confidence).`,
    verdict === "inconclusive" &&
      "That does not prove that the models are equally good: more rows may separate them.",
  ];
  return [
    notice(
      tone,
      h(
        "div",
        { role: "status" },
        h("p", h("b", headline)),
        h("p", sentences.filter(Boolean).join(" ")),
      ),
    ),
    warnings(evaluation.warnings),
    definitions([
      [`This model's ${loss}`, h("b", number(value))],
      [`The other model's ${loss}`, h("b", number(referenceValue))],
      ["The other model", h("a", { href: `#/models/${referenceId}` }, referenceId)],
      ["Compared on", `${counted(rowCount, "row")} of ${sourceName}`],
      ["Excluded as training rows", counted(evaluation.excluded_rows, "row")],
      [
        "Clustered by",
        clusterColumn ? `${clusterColumn} (${counted(clusterCount, "cluster")})` : "None",
      ],
    ]),
  ];
}

/**
 * Formats a signed difference in loss as "0.2 lower" or "0.2 higher".
 * @param {number} difference
 */
function formatDifference(difference) {
  if (difference === 0) return "the same";
  return `${number(Math.abs(difference))} ${difference < 0 ? "lower" : "higher"}`;
}

/** @param {[number, number]} interval */
function formatInterval([low, high]) {
  if (high <= 0) return `${number(Math.abs(high))} to ${number(Math.abs(low))} in its favour`;
  if (low >= 0) return `${number(low)} to ${number(high)} in the other model's favour`;
  return `anywhere from ${formatDifference(low)} to ${formatDifference(high)}`;
}
