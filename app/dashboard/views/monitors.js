// The list of monitors or, with `?create`, the form that creates one.

/** @import { Monitor } from "../lib/responses.js" */
/** @import { TableColumn } from "../parts/layout.js" */
/** @import { ViewContext } from "../parts/listing.js" */

import { h } from "../lib/dom.js";
import { count, NOTHING } from "../lib/format.js";
import { formatPeriod } from "../lib/periods.js";
import { renderAlertBadge } from "../parts/alerts.js";
import { listing } from "../parts/listing.js";
import { renderNewMonitorView } from "./new-monitor.js";

const CREATE_URL = "#/monitors?create";

/** @type {TableColumn<Monitor>[]} */
const COLUMNS = [
  ["Name", ({ name }) => h("a", { href: `#/monitors/${name}` }, name)],
  ["State", renderAlertBadge],
  ["Loss", ({ loss }) => loss],
  ["Labelled rows", ({ n }) => count(n), "number"],
  ["Pending labels", ({ pending }) => count(pending), "number"],
  [
    "Latest prediction",
    ({ last_time: time }) => (time ? formatPeriod(time, "hour") : NOTHING),
    "number muted",
  ],
];

/** @param {ViewContext} context */
export function renderMonitorsView(context) {
  if (context.query.has("create")) return renderNewMonitorView(context);
  return listing(context, {
    section: "monitors",
    title: "Monitors",
    about: "Open one to see its loss over time.",
    tools: h("a.button", { href: CREATE_URL }, "New monitor"),
    empty: [
      "No monitors yet",
      "A monitor stores any model's predictions, joins their labels, and alerts when the loss rises.",
      ["Create a monitor", CREATE_URL],
    ],
    columns: COLUMNS,
  });
}
