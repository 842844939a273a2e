// One dataset: its columns, and the form that trains on it.

import { remember } from "../lib/address.js";
import { get, post, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { comparisonRequest, jobRequest } from "../lib/requests.js";
import { datasetName, targetOf } from "../lib/words.js";
import { columnsCard } from "../parts/columns.js";
import { action, deleteButton, field, select, submit } from "../parts/controls.js";
import { curlLine, folded, pageHead, when } from "../parts/layout.js";
import { advancedOptions, comparisonOptions } from "../parts/options.js";
import { outlet, warnings } from "../parts/states.js";

const TYPING_PAUSE_MS = 250;

export async function datasetView({ id, query, signal }) {
  const request = get(`/v1/datasets/${id}`);
  const dataset = await send(request, signal);
  const [advanced, varied] = [advancedOptions(query), comparisonOptions(query)];
  const [plan, lines] = [outlet(), h("div.stack")];
  const fields = () => new FormData(form);
  const hasTarget = () => Boolean(dataset.shapes?.y || fields().get("target"));

  const train = action("button.primary", "Train", () => submit("jobs", jobRequest(id, fields())));
  const compare = action("button.primary", "Run the comparison", () =>
    submit("comparisons", comparisonRequest(id, fields())),
  );
  const folds = h(
    "div.folds",
    { hidden: true },
    folded("Advanced options", advanced.element),
    folded("Compare several settings", varied.element, h("div", compare)),
  );
  const form = h(
    "form.stack",
    { oninput: changed },
    h("section.card.stack", h("div.ask", targetField(dataset, query), train), plan, folds),
    columnsCard(dataset, query.getAll("ignore")),
  );
  let pause, latest;

  function changed({ target: { name } }) {
    if (name === "target" || name === "task") forgetWhatDependsOn(name, form);
    remember(fields());
    drawRequests();
    clearTimeout(pause);
    pause = setTimeout(preview, TYPING_PAUSE_MS);
  }

  function drawRequests() {
    const comparison = hasTarget() && comparisonRequest(id, fields());
    train.disabled = !hasTarget();
    compare.disabled = !comparison;
    show(
      lines,
      hasTarget() &&
        curlLine("Start this job", post("/v1/jobs", { json: jobRequest(id, fields()) })),
      comparison && curlLine("Start the comparison", post("/v1/comparisons", { json: comparison })),
      curlLine("Get these columns", request),
    );
  }

  function preview() {
    plan.load(folds.hidden && "Working out a plan…", async () => {
      const json = (latest = jobRequest(id, fields()));
      if (!hasTarget()) return null;
      const reply = await send(post("/v1/jobs/preview", { json }), signal).finally(
        () => (folds.hidden = false),
      );
      const advice = await send(get(`/v1/advice?task=${reply.spec.task}`), signal);
      if (json === latest) for (const part of [advanced, varied]) part.update(reply, advice);
      return [h("p.plan", describePlan(reply)), warnings(reply.warnings)];
    });
  }

  drawRequests();
  preview();
  const facts = [
    counted(dataset.rows, "row"),
    counted(dataset.shapes?.x[1] ?? dataset.columns.length, "column"),
    when(dataset.created_at),
  ];
  return [
    pageHead(
      datasetName(dataset),
      facts,
      deleteButton("datasets", id, "dataset", "Models that were trained on it keep working."),
    ),
    warnings(dataset.warnings),
    form,
    lines,
  ];
}

function targetField(dataset, query) {
  if (dataset.shapes?.y) return h("h2", "The model will predict y from x.");
  const names = dataset.columns.map(({ name }) => [name, name]);
  const menu = select("target", [["", "Choose a column"], ...names], query.get("target"));
  return field("What should the model predict?", menu);
}

/** A loss or a cost that fitted one kind of answer may not fit the next. */
function forgetWhatDependsOn(name, form) {
  const stale = ["loss", "false_alarm", "miss", ...(name === "target" ? ["task"] : [])];
  for (const each of stale) form.elements[each].value = "";
  for (const box of form.querySelectorAll("[name=vary_loss]")) box.checked = false;
}

function describePlan({ spec, training_rows: training, validation_rows: validation }) {
  const target = h("b", targetOf(spec));
  const aim = {
    regression: ["estimate ", target, " as a number"],
    binary: ["tell whether ", target, ` is “${spec.positive_class}”`],
    multiclass: ["choose the class of ", target],
    multilabel: ["choose the labels ", target],
  }[spec.task];
  const scoring = spec.validation?.folds
    ? "Each row is scored by a network that never saw it."
    : validation
      ? `Another ${count(validation)} are held out to score it.`
      : "None are held out, so its score will flatter it.";
  const costs =
    spec.costs && ` A false alarm costs ${spec.costs.false_alarm}, and a miss ${spec.costs.miss}.`;
  return ["The model will learn to ", aim, `, from ${counted(training, "row")}. `, scoring, costs];
}
