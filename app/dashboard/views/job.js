// One job: its live curves, and once it has ended its verdict, its scores and its model.

import { remember } from "../lib/address.js";
import { get, post, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { count, counted, duration } from "../lib/format.js";
import { fetchIfExists } from "../lib/resources.js";
import { extend, follow, isLive } from "../lib/stream.js";
import { datasetName, targetOf } from "../lib/words.js";
import { curveChart } from "../parts/chart.js";
import { deleteButton } from "../parts/controls.js";
import { importanceCard } from "../parts/importance.js";
import { curlLine, pageHead, when } from "../parts/layout.js";
import { mistakesCard } from "../parts/mistakes.js";
import { predictCard } from "../parts/predict.js";
import { scoresCard } from "../parts/scores.js";
import { settingsCard } from "../parts/settings.js";
import { badge, warnings } from "../parts/states.js";
import { progressCard, progressWords, verdictCard } from "../parts/verdict.js";

export async function jobView({ id, query, signal }) {
  const path = `/v1/jobs/${id}`;
  const { curve, ...job } = await send(get(`${path}?max_points=100000`), signal);
  const [dataset, storedModel] = await Promise.all([
    fetchIfExists(`/v1/datasets/${job.spec.dataset}`, signal),
    job.result?.model_id && fetchIfExists(`/v1/models/${job.result.model_id}`, signal),
  ]);
  const isModelDeleted = Boolean(job.result?.model_id) && !storedModel;
  const chart = jobChart(job, curve, query, signal);
  const progress = progressCard(() => send(post(`${path}/cancel`)));
  const [head, top, side, below] = [h("div"), h("div.stack"), h("div.side"), h("div.stack")];
  const verdict = h("div.stack", { role: "status" });

  function drawProgress() {
    const fraction = job.progress?.trying_rate ? null : job.progress?.fraction;
    progress.update(progressWords(job), fraction, job.progress?.seconds_left);
    chart.refresh();
  }

  function draw() {
    const { result, spec } = job;
    const model = result?.model_id;
    show(head, jobHead(job, dataset, isModelDeleted));
    show(verdict, !isLive(job) && verdictCard(job, Boolean(dataset)));
    show(top, isLive(job) && progress, warnings(job.warnings));
    show(side, result ? scoresCard(result) : settingsCard(spec));
    show(
      below,
      model && [
        h("div.halves", mistakesCard(result, spec), !isModelDeleted && importanceCard(model, signal)),
        !isModelDeleted && predictCard(model, dataset),
      ],
      result && settingsCard(spec),
      dataset && curlLine("Run this job again", post("/v1/jobs", { json: spec })),
      curlLine("Follow its events", get(`${path}/events`)),
    );
    drawProgress();
  }

  draw();
  if (isLive(job)) {
    const handlers = {
      connected: progress.connected,
      curve(points) {
        extend(curve, points);
        chart.refresh();
      },
      progress(latest) {
        job.progress = latest;
        drawProgress();
      },
      status(change) {
        if (!isLive(change)) return; // `end` follows, with all the rest
        show(head, jobHead(Object.assign(job, change), dataset));
      },
      end(ended) {
        Object.assign(job, ended);
        draw();
      },
    };
    follow(path, handlers, signal, curve.epoch.at(-1));
  }
  return [head, verdict, top, h("div.columns", chart.element, side), below];
}

function jobHead(job, dataset, isModelDeleted) {
  const { id, result, comparison_id: comparison } = job;
  const facts = [
    badge(job.status),
    dataset && h("a", { href: `#/datasets/${dataset.id}` }, datasetName(dataset)),
    !dataset && "Dataset deleted",
    isModelDeleted && "Model deleted",
    comparison && h("a", { href: `#/comparisons/${comparison}` }, "Part of a comparison"),
    result && `${counted(result.epochs_run, "epoch")} in ${duration(result.seconds)}`,
    when(job.created_at),
  ];
  return pageHead(
    `Predicting ${targetOf(job.spec)}`,
    facts,
    result?.model_id &&
      !isModelDeleted &&
      h("a.button", { href: `#/models/${result.model_id}` }, "Open the model"),
    !isLive(job) && deleteButton("jobs", id, "job", "Its curve is deleted too. Its model stays."),
  );
}

function jobChart(job, curve, query, signal) {
  const validates = "val_loss" in curve;
  const curves = validates ? [curve.loss, curve.val_loss] : [curve.loss];

  function bestEpoch() {
    if (job.result) return job.result.best_epoch;
    const losses = curve.val_loss;
    return curve.epoch[losses.reduce((best, loss, at) => (loss < losses[best] ? at : best), 0)];
  }

  return curveChart({
    title: "Loss by epoch",
    subtitle: "The loss says how wrong the model is. An epoch is one pass over the rows.",
    names: validates ? ["Training", "Validation (held-out rows)"] : ["Training"],
    read() {
      const epoch = validates && bestEpoch();
      return {
        epochs: curve.epoch,
        curves,
        hasEnded: !isLive(job),
        baseline: job.result?.baseline.value ?? job.progress?.baseline,
        marked: epoch ? { epoch, words: `Best epoch ${count(epoch)}` } : null,
        last: isLive(job) && job.spec.epochs <= 200 ? job.spec.epochs : null,
      };
    },
    isLoss: true,
    logScale: query.has("log"),
    onScale: (log) => remember({ log }),
    signal,
  });
}
