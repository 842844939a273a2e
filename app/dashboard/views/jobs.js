import { withQuery } from "../lib/address.js";
import { get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NOTHING, count, counted, percent } from "../lib/format.js";
import { getJobOutcome } from "../lib/job-outcome.js";
import { STATES, datasetName, targetOf } from "../lib/words.js";
import { twoLines, when } from "../parts/layout.js";
import { listing } from "../parts/listing.js";
import { lossCell } from "../parts/scores.js";
import { badge } from "../parts/states.js";

const FILTERS = ["", "running", "queued", "succeeded", "failed", "cancelled"];

export async function jobsView(visit) {
  const datasets = await send(get("/v1/datasets?limit=1000"), visit.signal);
  const names = new Map(datasets.items.map((dataset) => [dataset.id, datasetName(dataset)]));
  const chosen = visit.query.get("status") ?? "";
  const filter = (status) =>
    h(
      "a",
      { href: withQuery("#/jobs", { status }), "aria-current": status === chosen && "true" },
      status ? STATES[status][0] : "All",
    );
  const link = ({ id, spec }) => h("a", { href: `#/jobs/${id}` }, targetOf(spec));

  return listing(visit, {
    section: "jobs",
    title: "Jobs",
    about: "Each job trains one model.",
    tools: h("div.tabs", FILTERS.map(filter)),
    empty: chosen
      ? ["No such jobs", "None has this status at the moment.", ["Show all jobs", "#/jobs"]]
      : [
          "No jobs yet",
          "Drop a file or try the shop data, and watch it train.",
          ["Train a model", "#/"],
        ],
    columns: [
      ["Predicts", (job) => twoLines(link(job), names.get(job.spec.dataset))],
      [
        "Status",
        (job) =>
          twoLines(
            badge(job.status),
            job.status === "running" &&
              (job.progress?.trying_rate ? "Rate search" : percent(job.progress?.fraction ?? 0)),
          ),
      ],
      [
        "Verdict",
        (job) =>
          twoLines(
            getJobOutcome(job) ? badge(getJobOutcome(job)) : NOTHING,
            job.warnings.length > 0 && counted(job.warnings.length, "warning"),
          ),
      ],
      [
        "Optimizer",
        ({ spec }) => twoLines(spec.optimizer.name, `rate ${spec.optimizer.learning_rate}`),
        "whole",
      ],
      ["Loss", (job) => lossCell(job.result), "number"],
      ["Epochs", (job) => count(job.result?.epochs_run ?? job.progress?.epoch ?? 0), "number"],
      ["Created", (job) => when(job.created_at), "number muted"],
    ],
  });
}
