// One monitor: its alert state, its history, and the forms that add predictions and labels.

/** @import { Monitor } from "../lib/responses.js" */
/** @import { ViewContext } from "../parts/listing.js" */

import { get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { renderActiveAlerts, renderAlertBadge } from "../parts/alerts.js";
import { deleteButton } from "../parts/controls.js";
import { createHistorySection } from "../parts/history.js";
import { curlLine, pageHead } from "../parts/layout.js";
import { createUploadCards } from "../parts/monitor-uploads.js";
import { emptyState, errorState, notice, outlet, warnings } from "../parts/states.js";

/** @param {ViewContext} context */
export async function renderMonitorView({ id, signal }) {
  const request = get(`/v1/monitors/${id}`);
  /** @type {Monitor} */
  const initialMonitor = await send(request, signal);
  const content = outlet();
  let controller = new AbortController();

  /** @param {() => Promise<Monitor>} fetchMonitor */
  function loadContent(fetchMonitor) {
    controller.abort();
    controller = new AbortController();
    const contentSignal = AbortSignal.any([signal, controller.signal]);
    const render = async () => {
      const monitor = await fetchMonitor();
      return contentSignal.aborted ? null : renderMonitor(monitor, reload, contentSignal);
    };
    return content.load(null, () => render().catch((error) => errorState(error, reload)));
  }

  function reload() {
    loadContent(() => send(request, signal));
  }

  await loadContent(async () => initialMonitor);
  return [
    content,
    createUploadCards(initialMonitor.name, reload),
    curlLine("Get this monitor", request),
  ];
}

/**
 * @param {Monitor} monitor
 * @param {() => void} reload
 * @param {AbortSignal} signal
 */
function renderMonitor(monitor, reload, signal) {
  const { name, feed, retention_days: retentionDays, unmatched_labels: unmatchedCount } = monitor;
  const facts = [
    renderAlertBadge(monitor),
    monitor.loss,
    counted(monitor.n, "labelled row"),
    counted(monitor.pending, "pending label"),
    retentionDays !== null && `Retention: ${counted(retentionDays, "day")}`,
    feed && ["Fed by ", h("a", { href: `#/models/${feed.alias}` }, feed.alias)],
  ];
  const query = new URLSearchParams(location.hash.split("?")[1]);
  return [
    pageHead(
      name,
      facts,
      h("button", { type: "button", onclick: reload }, "Refresh"),
      deleteButton("monitors", name, "monitor", "Its predictions and labels are deleted too."),
    ),
    renderActiveAlerts(monitor),
    warnings(monitor.warnings),
    unmatchedCount > 0 &&
      notice("neutral", `No prediction has the id of ${counted(unmatchedCount, "label")} yet.`),
    monitor.last_time
      ? createHistorySection(monitor, query, signal)
      : emptyState(h("h2", "No predictions yet"), "Add predictions below, or through the API."),
  ];
}
