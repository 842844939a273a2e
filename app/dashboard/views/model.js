// One model: how good it is, what it needs, and a place to use it.

import { get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { fetchIfExists } from "../lib/resources.js";
import { TASKS, targetOf } from "../lib/words.js";
import { deleteButton, downloadButton } from "../parts/controls.js";
import { createDriftCard } from "../parts/drift.js";
import { importanceCard } from "../parts/importance.js";
import { card, curlLine, pageHead, when } from "../parts/layout.js";
import { createComparisonCard } from "../parts/model-comparison.js";
import { predictCard } from "../parts/predict.js";
import { scoresCard } from "../parts/scores.js";
import { settingsCard } from "../parts/settings.js";
import { fetchDatasets } from "../parts/source-form.js";

const MOST_COLUMNS = 100;

export async function modelView({ id: name, signal }) {
  const request = get(`/v1/models/${name}`);
  const model = await send(request, signal);
  const { id, job_id: job, columns } = model;
  const hasJob = job && (await fetchIfExists(`/v1/jobs/${job}?max_points=100`, signal));
  const facts = [
    ...model.aliases.map((alias) => h("span.tag", alias)),
    TASKS[model.task],
    counted(model.parameters, "weight"),
    hasJob ? h("a", { href: `#/jobs/${job}` }, "Its job") : job ? "Job deleted" : "Imported",
    when(model.created_at),
  ];
  const download = { ...get(`/v1/models/${id}/download`), accept: "application/zip" };
  const needs = columns.slice(0, MOST_COLUMNS).map((column) => h("span.tag", column.name));
  const datasets = fetchDatasets(signal);
  return [
    pageHead(
      `Model of ${targetOf(model.spec)}`,
      facts,
      downloadButton("Download", download, `${id}.zip`),
      deleteButton("models", id, "model", "Programs that call it will get no more predictions."),
    ),
    predictCard(id),
    h(
      "div.halves",
      model.scores && scoresCard(model.scores),
      h(
        "div.stack",
        job && importanceCard(id, signal),
        card(
          "What a row needs",
          counted(columns.length, "column"),
          h("p", needs, columns.length > MOST_COLUMNS && "…"),
        ),
      ),
    ),
    createDriftCard(id, datasets, signal),
    createComparisonCard(model, datasets, signal),
    settingsCard(model.spec),
    curlLine("Get this model's card", request),
  ];
}
