// Shows the view that the address names. A view is an async function that returns its content.

import { focusOn, h, show } from "./lib/dom.js";
import { emptyState, errorState, loadingPage } from "./parts/states.js";
import { comparisonView } from "./views/comparison.js";
import { comparisonsView } from "./views/comparisons.js";
import { datasetView } from "./views/dataset.js";
import { datasetsView } from "./views/datasets.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { lossView } from "./views/loss.js";
import { modelView } from "./views/model.js";
import { modelsView } from "./views/models.js";
import { renderMonitorView } from "./views/monitor.js";
import { renderMonitorsView } from "./views/monitors.js";
import { startView } from "./views/start.js";

const VIEWS = new Map([
  ["", startView],
  ["jobs", jobsView],
  ["jobs/id", jobView],
  ["comparisons", comparisonsView],
  ["comparisons/id", comparisonView],
  ["datasets", datasetsView],
  ["datasets/id", datasetView],
  ["models", modelsView],
  ["models/id", modelView],
  ["monitors", renderMonitorsView],
  ["monitors/id", renderMonitorView],
  ["loss", lossView],
]);

const main = document.querySelector("main");
let visit;

async function route() {
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  const [, section = "", id, search] =
    location.hash.match(/^#\/([^/?]*)(?:\/([^?]+))?(?:\?(.*))?/) ?? [];
  const isSafeInPath = !id || /^\w[\w.-]*$/.test(id);
  const view = (isSafeInPath && VIEWS.get(id ? `${section}/id` : section)) || missingView;

  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  show(document.querySelector("#toast"));
  show(main, loadingPage());
  scrollTo(0, 0);
  const content = await view({ id, query: new URLSearchParams(search), signal }).catch((error) =>
    errorState(error, route),
  );
  if (signal.aborted) return;

  show(main, content);
  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} · Talweg`;
  focusOn(heading); // where keyboards and screen readers go on from
}

async function missingView() {
  const home = h("a.button", { href: "#/" }, "Go to the start");
  return emptyState(h("h1", "There is no such page"), "Check the address.", home);
}

addEventListener("hashchange", route);
route();
