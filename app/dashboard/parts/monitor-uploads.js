// The cards that store predictions and labels in a monitor.

/** @import { IngestReport } from "../lib/responses.js" */

import { withQuery } from "../lib/address.js";
import { post, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { field } from "./controls.js";
import { card, curlLine } from "./layout.js";
import { createSourceForm } from "./source-form.js";
import { notice, warnings } from "./states.js";

/** `columns` maps each column option of the route to its label. */
const UPLOAD_KINDS = [
  {
    noun: "prediction",
    description: "Other columns become segments. An id that is sent again replaces its row.",
    fileHint: "One row per prediction",
    columns: {
      id: "Id column",
      time: "Time column",
      y_pred: "Prediction column",
      y_true: "Label column (optional)",
      sample_weight: "Weight column (optional)",
    },
  },
  {
    noun: "label",
    description: "The actual values. They join the predictions by id, in either order.",
    fileHint: "One row per label",
    columns: { id: "Id column", y_true: "Label column" },
  },
];

/**
 * @param {string} monitorName
 * @param {() => void} onStored Called after each successful upload.
 */
export function createUploadCards(monitorName, onStored) {
  const cards = UPLOAD_KINDS.map(({ noun, description, fileHint, columns }) => {
    const columnFields = Object.entries(columns).map(([name, label]) =>
      field(label, h("input", { name, placeholder: name })),
    );
    return card(
      `Add ${noun}s`,
      description,
      createSourceForm({
        label: `Store the ${noun}s`,
        fileHint,
        fields: h("div.fields", columnFields),
        isExclusive: true,
        async submit({ name, body }, fields) {
          const request = post(withQuery(`/v1/monitors/${monitorName}/${noun}s`, fields), body);
          // No signal: navigating away must not cancel a write.
          const report = await send(request);
          onStored();
          return [renderReport(report, noun, name), curlLine(`Store these ${noun}s`, request)];
        },
      }),
    );
  });
  return h("div.halves", cards);
}

/**
 * @param {IngestReport} report
 * @param {string} noun
 * @param {string} sourceName
 */
function renderReport(report, noun, sourceName) {
  const { stored, replaced, unmatched, skipped } = report;
  const sentences = [
    `Stored ${counted(stored, noun)} from ${sourceName}.`,
    replaced > 0 && `Replaced: ${count(replaced)}.`,
    unmatched > 0 && `Without a prediction yet: ${count(unmatched)}.`,
    skipped > 0 && `Skipped: ${count(skipped)}.`,
  ];
  const tone = unmatched > 0 || skipped > 0 ? "warning" : "good";
  return [
    notice(tone, h("p", { role: "status" }, sentences.filter(Boolean).join(" "))),
    warnings(report.warnings),
  ];
}
