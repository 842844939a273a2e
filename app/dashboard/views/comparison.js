// Several jobs on the same rows: their curves in one chart, above the leaderboard.

import { remember } from "../lib/address.js";
import { get, post, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { NOTHING, count, counted, duration } from "../lib/format.js";
import { getJobOutcome } from "../lib/job-outcome.js";
import { createDistinctFormat } from "../lib/precision.js";
import { fetchIfExists, reloadView } from "../lib/resources.js";
import { extend, follow, isLive } from "../lib/stream.js";
import { metric, targetOf, variantName } from "../lib/words.js";
import { curveChart, swatch } from "../parts/chart.js";
import { deleteButton } from "../parts/controls.js";
import { card, curlLine, pageHead, table, twoLines, when } from "../parts/layout.js";
import { BASELINE } from "../parts/scores.js";
import { badge, emptyState, warnings } from "../parts/states.js";
import { progressCard } from "../parts/verdict.js";

const REFRESH_MS = 1500;

export async function comparisonView({ id, query, signal }) {
  const path = `/v1/comparisons/${id}`;
  const readJobs = () => send(get(`/v1/jobs?comparison=${id}&limit=1000`), signal);
  let [comparison, { items: jobs }] = await Promise.all([send(get(path), signal), readJobs()]);
  if (!jobs.length) {
    const button = deleteButton("comparisons", id, "comparison", "It has no jobs.");
    return emptyState(h("h1", "Empty comparison"), "All its jobs have been deleted.", button);
  }
  const dataset = await fetchIfExists(`/v1/datasets/${jobs[0].spec.dataset}`, signal);

  const column = comparison.leaderboard[0].ranked_by;
  const isLoss = column === "loss" || column === "val_loss";
  const score = metric(isLoss ? "loss" : column);
  const runs = new Map(
    comparison.jobs.map((job, index) => {
      const { varied } = comparison.leaderboard.find((row) => row.job_id === job);
      return [job, { index, name: variantName(varied), curve: { epoch: [], [column]: [] } }];
    }),
  );
  const curves = [...runs.values()].map((run) => run.curve);

  function baseline() {
    const scored = jobs.find((job) => job.result)?.result.baseline;
    if (!isLoss) return scored?.metrics[column];
    return scored?.value ?? jobs.find((job) => job.progress?.baseline)?.progress.baseline;
  }

  const chart = curveChart({
    title: `${score.title} by epoch`,
    subtitle: `On the ${jobs[0].spec.validation ? "held-out" : "training"} rows. Drag to zoom in, and click a name to hide its curve.`,
    names: [...runs.values()].map((run) => run.name),
    read: () => ({
      epochs: curves.map((curve) => curve.epoch).reduce((a, b) => (b.length > a.length ? b : a)),
      curves: curves.map((curve) => curve[column]),
      baseline: baseline(),
      hasEnded: !isLive(comparison),
    }),
    isLoss,
    logScale: query.has("log"),
    onScale: (log) => remember({ log }),
    signal,
  });
  const progress = progressCard(() => send(post(`${path}/cancel`)));
  const [head, board] = [h("div"), h("div")];
  const notes = h("div.stack");

  function draw() {
    const ended = jobs.filter((job) => !isLive(job)).length;
    const done = jobs.reduce(
      (sum, job) => sum + (isLive(job) ? (job.progress?.fraction ?? 0) : 1),
      0,
    );
    progress.update(`${ended} of ${counted(jobs.length, "job")} ended`, done / jobs.length);
    progress.hidden = !isLive(comparison);
    const shared = jobs[0].warnings.filter(({ detail }) =>
      jobs.every((job) => job.warnings.some((note) => note.detail === detail)),
    );
    for (const job of jobs) runs.get(job.id).ownWarnings = job.warnings.length - shared.length;
    for (const job of jobs) runs.get(job.id).outcome = getJobOutcome(job);
    show(head, comparisonHead(comparison, jobs[0].spec, dataset));
    show(notes, warnings(shared));
    show(board, leaderboard(comparison.leaderboard, runs, score, baseline()));
    chart.refresh();
  }

  async function keepFresh() {
    while (isLive(comparison) && !signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
      await send(get(path), signal)
        .then(update)
        .catch((error) => error.status === 404 && reloadView()); // the stream reports an outage
    }
  }

  async function update(latest) {
    const { items } = await readJobs();
    if (!isLive(comparison)) return; // the end came first
    if (!items.length) return reloadView();
    [comparison, jobs] = [latest, items];
    draw();
  }

  const handlers = {
    connected: progress.connected,
    curve(points) {
      extend(runs.get(points.job_id).curve, points);
      chart.refresh();
    },
    end: (ended) => update(ended).catch(() => {}), // `keepFresh` tries again
  };
  draw();
  follow(path, handlers, signal);
  keepFresh();
  return [
    head,
    progress,
    notes,
    chart.element,
    board,
    curlLine("Get this leaderboard", get(path)),
    curlLine("Follow its events", get(`${path}/events`)),
  ];
}

function comparisonHead(comparison, spec, dataset) {
  return pageHead(
    `Comparing ${counted(comparison.jobs.length, "way")} to predict ${targetOf(spec)}`,
    [
      badge(comparison.status),
      dataset ? h("a", { href: `#/datasets/${spec.dataset}` }, "Dataset") : "Dataset deleted",
      when(comparison.created_at),
    ],
    !isLive(comparison) &&
      deleteButton(
        "comparisons",
        comparison.id,
        "comparison",
        "Its jobs are deleted too. Their models stay.",
      ),
  );
}

function leaderboard(rows, runs, score, baseline) {
  const link = ({ job_id: job }) =>
    h("a.series", { href: `#/jobs/${job}` }, swatch(runs.get(job).index), runs.get(job).name);
  const verdict = (row) => {
    const { ownWarnings, outcome } = runs.get(row.job_id);
    return twoLines(
      badge(row.status === "cancelled" ? row.status : (outcome ?? row.status)),
      ownWarnings > 0 && counted(ownWarnings, "warning"),
    );
  };
  const formatScore =
    score.title === "Loss" ? createDistinctFormat(rows.map((row) => row.score)) : score.format;
  const whole = (value) => (value === null ? NOTHING : count(value));
  const goal =
    rows[0].target === null ? "" : ` The goal is a score of ${score.format(rows[0].target)}.`;
  return card(
    "Leaderboard",
    BASELINE + goal,
    table(
      "Leaderboard",
      [
        ["Rank", (row) => whole(row.rank), "rank"],
        ["Job", link, "whole"],
        [
          score.title === "Loss" ? "Best loss" : score.title,
          (row) => h("b", formatScore(row.score)),
          "number",
        ],
        ["Baseline", () => score.format(baseline), "number muted"],
        ["Best epoch", (row) => whole(row.best_epoch), "number"],
        ["Epochs to goal", (row) => whole(row.epochs_to_target), "number"],
        ["Time to goal", (row) => duration(row.seconds_to_target), "number"],
        ["Verdict", verdict, "number"],
      ],
      rows,
    ),
  );
}
