// A monitor's alert state, and the alerts of its history.

/** @import { Alert, History, Monitor } from "../lib/responses.js" */

import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { formatPeriod } from "../lib/periods.js";
import { formatGroup } from "../lib/segments.js";
import { card } from "./layout.js";
import { createPagedTable } from "./paged-table.js";
import { notice } from "./states.js";

const MAX_ACTIVE_ALERT_COUNT = 3;

/** @param {Monitor} monitor */
export function renderAlertBadge({ alerting, n: labelledCount, pending: pendingCount }) {
  if (alerting) return h("span.badge.bad", "Alerting");
  if (labelledCount > 0) return h("span.badge.good", "No active alert");
  return h("span.badge.neutral", pendingCount > 0 ? "No labels yet" : "No predictions yet");
}

/** @param {Monitor} monitor */
export function renderActiveAlerts({ active_alerts: alerts, active_alert_count: alertCount }) {
  if (!alerts.length) return null;
  const items = alerts.slice(0, MAX_ACTIVE_ALERT_COUNT).map(({ detail }) => h("li", detail));
  const omittedCount = alertCount - items.length;
  return notice(
    "bad",
    h("ul", items),
    omittedCount > 0 && h("small", `And ${counted(omittedCount, "more active alert")}.`),
  );
}

/**
 * @param {History} history
 * @param {Alert[]} alerts The alerts of the selected segments, in chronological order.
 * @param {string | undefined} segmentColumn
 */
export function renderAlertsCard({ frequency }, alerts, segmentColumn) {
  const definition = "An alert is a period whose loss is significantly higher than its reference.";
  if (!alerts.length) return card("Alerts", `None in these periods. ${definition}`);
  /** @param {Alert} alert */
  const renderState = ({ active }) =>
    active ? h("span.badge.bad", "Active") : h("span.badge.neutral", "Past");
  return card(
    "Alerts",
    `${counted(alerts.length, "alert")}, the newest first. ${definition}`,
    createPagedTable(
      "Alerts",
      [
        ["Period", ({ time }) => formatPeriod(time, frequency), "whole"],
        segmentColumn !== undefined && [segmentColumn, ({ group }) => formatGroup(group)],
        ["State", renderState],
        ["Loss", ({ value }) => h("b", number(value)), "number"],
        ["Reference", (alert) => number(alert.reference_value), "number"],
        ["Detail", ({ detail }) => detail, "alert-detail muted"],
      ],
      alerts.toReversed(),
    ),
  );
}
