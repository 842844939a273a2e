// A place to drop new rows, and their predictions.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, counted, literal, percent, predicted } from "../lib/format.js";
import { describeThreshold } from "../lib/threshold.js";
import { datasetName } from "../lib/words.js";
import { downloadButton, dropZone } from "./controls.js";
import { card, curlLine, table } from "./layout.js";
import { createReasonsColumn, fetchExplainedPredictions } from "./reasons.js";
import { outlet, warnings } from "./states.js";

const SHOWN_ROWS = 10;

/** With a `dataset`, it also offers to predict that. */
export function predictCard(model, dataset) {
  const outcome = outlet();

  function predict(name, body) {
    const request = post(`/v1/models/${model}/predict`, body);
    outcome.load(`Predicting ${name}…`, async () =>
      predictions(name, request, await fetchExplainedPredictions(request, SHOWN_ROWS)),
    );
  }

  const useDataset = () => predict(datasetName(dataset), { json: { dataset: dataset.id } });
  return card(
    "Predict new rows",
    [
      "Columns are matched by name, and the target may be missing. ",
      dataset && h("button.link", { onclick: useDataset }, "Try it on the rows it learned from"),
    ],
    dropZone("Drop a file to predict", "In any format that a dataset can have", (file) =>
      predict(file.name, { file }),
    ),
    outcome,
  );
}

function predictions(name, request, reply) {
  const { predictions, probabilities, classes, ids = {} } = reply;
  const asCsv = { ...request, accept: "text/csv" };
  const chance = (label, at) => [
    `Chance of ${label}`,
    (_, row) => percent(probabilities[row][at]),
    "number",
  ];
  const chances = !probabilities
    ? []
    : classes.length <= 5
      ? classes.map(chance)
      : [["Highest chance", (_, row) => percent(Math.max(...probabilities[row])), "number"]];
  const shown = predictions.slice(0, SHOWN_ROWS);
  const more =
    predictions.length > SHOWN_ROWS && h("span.muted", ` The first ${SHOWN_ROWS} are shown.`);
  return [
    h(
      "div.split",
      h(
        "p",
        { role: "status" },
        h("b", counted(predictions.length, "prediction")),
        ` for ${name}.`,
        more,
      ),
      downloadButton("Download all as CSV", asCsv, "predictions.csv"),
    ),
    describeThreshold(reply),
    warnings(reply.warnings),
    table(
      "Predictions",
      [
        ["Row", (_, row) => count(row + 1), "rank"],
        ...Object.entries(ids).map(([column, cells]) => [column, (_, row) => literal(cells[row])]),
        ["Prediction", (value) => h("b", (classes ? literal : predicted)(value))],
        ...chances,
        createReasonsColumn(reply),
      ],
      shown,
    ),
    curlLine("Get these predictions", asCsv),
  ];
}
