// One response of the history route, as a chart, a table of alerts and a table of periods.

/** @import { Alert, History, HistoryPoint } from "../lib/responses.js" */
/** @import { Segment } from "../lib/segments.js" */
/** @import { ChartSeries } from "./history-chart.js" */
/** @import { TableColumn } from "./layout.js" */

import { h } from "../lib/dom.js";
import { count, counted, number } from "../lib/format.js";
import { formatPeriod } from "../lib/periods.js";
import { formatGroup, getSegmentKey, groupBySegment } from "../lib/segments.js";
import { metric } from "../lib/words.js";
import { renderAlertsCard } from "./alerts.js";
import { createHistoryChart } from "./history-chart.js";
import { card } from "./layout.js";
import { createPagedTable } from "./paged-table.js";
import { BASELINE } from "./scores.js";
import { emptyState } from "./states.js";

const MAX_SERIES_COUNT = 8;

/**
 * @typedef {object} HistorySelection
 * @property {string[]} metricNames The monitor's scalar metrics.
 * @property {string} [metricName] The metric to chart. Defaults to the loss.
 * @property {string} [segmentColumn] The request's `group_by`.
 * @property {Segment} [segment] The only segment to show. Defaults to all.
 * @property {string} [start]
 * @property {string} [end]
 */

/**
 * @param {History} history
 * @param {HistorySelection} selection
 * @param {AbortSignal} signal Destroys the chart.
 */
export function renderHistoryReport(history, selection, signal) {
  const { segment, segmentColumn } = selection;
  const points = segment?.points ?? history.points;
  const alerts = history.alerts.filter((alert) => !segment || getSegmentKey(alert) === segment.key);
  const description = describeSelection(history, selection);
  if (!points.length) return emptyState(h("h2", "No predictions in this range"), description);
  const periodsCard = renderPeriodsCard(history, points, selection);
  if (points.every(({ n }) => n === 0)) {
    const text = `The loss appears once these predictions have labels. ${description}`;
    return [emptyState(h("h2", "Waiting for labels"), text), periodsCard];
  }
  return [
    renderChartCard({ ...history, points, alerts }, selection, signal),
    renderAlertsCard(history, alerts, segmentColumn),
    periodsCard,
  ];
}

/**
 * @param {History} history
 * @param {HistorySelection} selection
 */
function describeSelection({ frequency, time_zone: timeZone }, selection) {
  const { segmentColumn, segment, start, end } = selection;
  const parameters = [
    `By ${frequency} in ${timeZone}`,
    start && `from ${start}`,
    end && `before ${end}`,
    segmentColumn &&
      (segment ? `where ${segmentColumn} is ${segment.label}` : `for each ${segmentColumn}`),
  ];
  return `${parameters.filter(Boolean).join(", ")}.`;
}

/**
 * @param {History} history
 * @param {HistorySelection} selection
 * @param {AbortSignal} signal
 */
function renderChartCard(history, selection, signal) {
  const { metricName, segmentColumn } = selection;
  const { loss, frequency, points, alerts } = history;
  const { title: metricTitle, meaning, format: formatValue } = metric(metricName ?? "loss");
  const times = [...new Set(points.map(({ time }) => time))];
  const segments = groupBySegment(points);
  // Segments with an alert take precedence, so that the limit on series does not hide them.
  const alertsBySegment = Map.groupBy(alerts, getSegmentKey);
  const chartedSegments = segments
    .toSorted((a, b) => Number(alertsBySegment.has(b.key)) - Number(alertsBySegment.has(a.key)))
    .slice(0, MAX_SERIES_COUNT);

  /** @type {ChartSeries[]} */
  const series = chartedSegments.map(({ key, label, points: segmentPoints }, index) => ({
    name: segmentColumn ? label : metricTitle,
    color: `--series-${index}`,
    values: alignValues(times, segmentPoints, (point) =>
      metricName ? getScalarMetric(point, metricName) : point.value,
    ),
    alertIndices: findAlertIndices(times, alertsBySegment.get(key) ?? []),
  }));
  const hasBaseline = !metricName && segments.length === 1;
  if (hasBaseline) {
    const values = alignValues(times, points, ({ baseline }) => baseline?.value);
    series.push({ name: "Baseline", color: "--muted", values, alertIndices: [], isDashed: true });
  }

  const title = `${metricName ? metricTitle : `Loss (${loss})`} over time`;
  const sentences = [
    describeSelection(history, selection),
    meaning && `${meaning}.`,
    hasBaseline && BASELINE,
    segments.length > series.length &&
      `The chart shows ${series.length} of ${counted(segments.length, "segment")}.`,
    segments.length > 1 && !metricName && "Choose one segment to see its baseline.",
  ];
  const label = `${title}. The table of periods has the values.`;
  const element = card(
    title,
    sentences.filter(Boolean).join(" "),
    createHistoryChart({ label, times, frequency, series, formatValue, signal }),
  );
  element.classList.add("chart");
  return element;
}

/**
 * @param {HistoryPoint} point
 * @param {string} name
 */
function getScalarMetric({ metrics }, name) {
  return typeof metrics[name] === "number" ? metrics[name] : null;
}

/**
 * Returns one value per entry of `times`, in the format of `ChartSeries.values`.
 * @param {string[]} times
 * @param {HistoryPoint[]} points
 * @param {(point: HistoryPoint) => number | null | undefined} getValue
 */
function alignValues(times, points, getValue) {
  const valuesByTime = new Map(points.map((point) => [point.time, getValue(point) ?? null]));
  return times.map((time) => valuesByTime.get(time));
}

/**
 * @param {string[]} times
 * @param {Alert[]} alerts
 */
function findAlertIndices(times, alerts) {
  const alertTimes = new Set(alerts.map(({ time }) => time));
  return times.flatMap((time, index) => (alertTimes.has(time) ? [index] : []));
}

/**
 * @param {History} history
 * @param {HistoryPoint[]} points
 * @param {HistorySelection} selection
 */
function renderPeriodsCard({ frequency }, points, { metricNames, segmentColumn }) {
  /** @type {TableColumn<HistoryPoint>[]} */
  const metricColumns = metricNames.map((name) => {
    const { title, format } = metric(name);
    return [title, (point) => format(getScalarMetric(point, name)), "number"];
  });
  return card(
    "Periods",
    "The newest first. A period's values can change while its labels are pending.",
    createPagedTable(
      "Periods",
      [
        ["Period", ({ time }) => formatPeriod(time, frequency), "whole"],
        segmentColumn !== undefined && [segmentColumn, ({ group }) => formatGroup(group)],
        ["Labelled", ({ n }) => count(n), "number"],
        ["Pending", ({ pending }) => count(pending), "number"],
        ["Loss", ({ value }) => h("b", number(value)), "number"],
        ["Baseline", ({ baseline }) => number(baseline?.value), "number muted"],
        ...metricColumns,
      ],
      points.toSorted((first, second) => Date.parse(second.time) - Date.parse(first.time)),
    ),
  );
}
