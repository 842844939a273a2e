// A monitor's history, with the form that selects it. The form's values are stored in the URL.

/** @import { History, Monitor } from "../lib/responses.js" */

import { remember, withQuery } from "../lib/address.js";
import { get, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { createOptions, getFieldText } from "../lib/forms.js";
import { groupBySegment } from "../lib/segments.js";
import { metric } from "../lib/words.js";
import { field, select } from "./controls.js";
import { renderHistoryReport } from "./history-report.js";
import { curlLine } from "./layout.js";
import { outlet, warnings } from "./states.js";
import { createTimeZoneField } from "./time-zone.js";

/** @type {[string, string][]} */
const FREQUENCY_OPTIONS = [
  ["hour", "Hour"],
  ["day", "Day"],
  ["week", "Week"],
  ["month", "Month"],
];

/**
 * @param {Monitor} monitor
 * @param {URLSearchParams} query The initial values of the form.
 * @param {AbortSignal} signal
 */
export function createHistorySection(monitor, query, signal) {
  const frequency = query.get("frequency") ?? monitor.alerts.frequency;
  /** @type {[string, string][]} */
  const metricOptions = monitor.metrics.map((name) => [name, metric(name).title]);
  const metricSelect = select("metric", [["", "Loss"], ...metricOptions], query.get("metric"));
  const columnOptions = createOptions(monitor.segment_columns);
  const columnSelect = select("group_by", [["", "None"], ...columnOptions], query.get("group_by"));
  // Until a response lists the segments, the only option is the one in the URL.
  const initialSegmentKey = query.get("segment") ?? "";
  const segmentSelect = select("segment", [[initialSegmentKey, initialSegmentKey || "All"]]);
  const segmentField = field("Segment", segmentSelect);
  /** @param {string} name */
  const createDateInput = (name) => h("input", { type: "date", name, value: query.get(name) });
  const form = h(
    "form.card.fields.history-filters",
    { "aria-label": "History", onchange: loadHistory },
    field("Frequency", select("frequency", FREQUENCY_OPTIONS, frequency)),
    createTimeZoneField(query.get("time_zone") ?? monitor.time_zone),
    field("From", createDateInput("start")),
    field("Before", createDateInput("end")),
    metricOptions.length > 0 && field("Chart", metricSelect),
    columnOptions.length > 0 && [field("Split by", columnSelect), segmentField],
  );
  // The monitor's own warnings are already displayed above the form.
  const monitorWarnings = new Set(monitor.warnings.map(({ detail }) => detail));
  const result = outlet();
  let controller = new AbortController();

  function loadHistory() {
    controller.abort();
    controller = new AbortController();
    const requestSignal = AbortSignal.any([signal, controller.signal]);
    const fields = new FormData(form);
    const segmentColumn = columnSelect.value || undefined;
    const [start, end] = [getFieldText(fields, "start"), getFieldText(fields, "end")];
    const request = get(
      withQuery(`/v1/monitors/${monitor.name}/history`, {
        frequency: getFieldText(fields, "frequency"),
        time_zone: getFieldText(fields, "time_zone"),
        start,
        end,
        group_by: segmentColumn,
      }),
    );
    remember(fields);
    segmentField.hidden = !segmentColumn;
    result.load("Loading the history…", async () => {
      /** @type {History} */
      const history = await send(request, requestSignal);
      if (requestSignal.aborted) return null;
      const segment = updateSegmentOptions(segmentColumn ? history : { points: [] });
      const metricNames = monitor.metrics.filter((name) => isScalarMetric(history, name));
      for (const option of [...metricSelect.options]) {
        if (option.value && !metricNames.includes(option.value)) option.remove();
      }
      const metricName = metricSelect.value || undefined;
      const selection = { metricNames, metricName, segmentColumn, segment };
      return [
        warnings(history.warnings.filter(({ detail }) => !monitorWarnings.has(detail))),
        renderHistoryReport(history, { ...selection, start, end }, requestSignal),
        curlLine("Get this history", request),
      ];
    });
  }

  /**
   * Lists the segments of `points`, and returns the selected one if it is among them.
   * @param {Pick<History, "points">} history
   */
  function updateSegmentOptions({ points }) {
    const segments = groupBySegment(points).sort((first, second) =>
      first.label.localeCompare(second.label, "en", { numeric: true }),
    );
    const segment = segments.find(({ key }) => key === segmentSelect.value);
    const options = segments.map(({ key, label }) => h("option", { value: key }, label));
    show(segmentSelect, h("option", { value: "" }, "All"), options);
    segmentSelect.value = segment?.key ?? "";
    return segment;
  }

  columnSelect.addEventListener("change", () => updateSegmentOptions({ points: [] }));
  loadHistory();
  return [form, result];
}

/**
 * @param {History} history
 * @param {string} name
 */
function isScalarMetric({ points }, name) {
  return !points.some(({ metrics }) => metrics[name] instanceof Object);
}
