// The drift card: columns ranked by impact, with their reference and current distributions.

/** @import { ColumnDrift, DatasetSummary, Distribution, Drift, DriftReport, Page } from "../lib/responses.js" */

import { post, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { count, counted, decimals, percent } from "../lib/format.js";
import { card, curlLine, table } from "./layout.js";
import { createPagedTable } from "./paged-table.js";
import { createSourceForm } from "./source-form.js";
import { notice, warnings } from "./states.js";

/** @type {Record<string, string>} */
const MEASURE_LABELS = {
  value: "Value",
  length: "Text length",
  uncommon_terms: "Uncommon terms",
  terms: "Term",
  period: "Period",
  year: "Year",
  weekday: "Weekday",
  hour: "Hour",
  class: "Class",
  confidence: "Confidence",
};

/**
 * @param {string} modelId
 * @param {Promise<Page<DatasetSummary>>} datasets
 * @param {AbortSignal} signal
 */
export function createDriftCard(modelId, datasets, signal) {
  return card(
    "Have the inputs drifted?",
    "Compares new rows with the rows that the model was trained on.",
    createSourceForm({
      label: "Check for drift",
      fileHint: "New rows. They need no labels",
      datasets,
      async submit({ name, body }) {
        const request = post(`/v1/models/${modelId}/drift`, body);
        const report = await send(request, signal);
        return [renderReport(report, name), curlLine("Check this drift", request)];
      },
    }),
  );
}

/**
 * @param {DriftReport} report
 * @param {string} sourceName
 */
function renderReport(report, sourceName) {
  const { columns, prediction } = report;
  const maxImpact = Math.max(Number.MIN_VALUE, ...columns.map(({ impact }) => impact));
  const details = h("div.stack", { "aria-live": "polite" });

  /** @param {ColumnDrift} column */
  function showColumn(column) {
    show(details, renderDistribution(`Distribution of ${column.column}`, column, "Training"));
  }

  /** @param {ColumnDrift} column */
  function renderColumnButton(column) {
    const onclick = () => {
      showColumn(column);
      details.scrollIntoView({ block: "nearest" });
    };
    return h("button.link", { type: "button", onclick }, column.column);
  }

  /** @param {ColumnDrift} column */
  function renderImpact({ impact }) {
    const bar = h("i.bar.own", { style: { "--share": impact / maxImpact } });
    return h("div.share", bar, decimals(impact));
  }

  const ranking = createPagedTable(
    "Drift by column",
    [
      ["Column", renderColumnButton],
      ["State", renderDriftBadge],
      ["PSI", ({ psi }) => decimals(psi), "number"],
      ["Impact", renderImpact, "number"],
    ],
    columns,
  );
  const initialColumn = columns.find(({ drifted }) => drifted) ?? columns[0];
  if (initialColumn) showColumn(initialColumn);
  const explanation =
    "PSI is the size of the shift. Impact also weighs the column's importance to the model. " +
    "Select a column to see its distribution.";
  const referenceLabel = prediction.reference === "held_out" ? "Held out" : "Training";
  const predictionDetails = renderDistribution(
    "Distribution of the predictions",
    prediction,
    referenceLabel,
  );
  return [
    renderSummary(report, sourceName),
    warnings(report.warnings),
    h("div.stack.drift", h("h3", "Columns, by impact"), h("small", explanation), ranking),
    h("div.halves.drift", details, h("div.stack", predictionDetails)),
  ];
}

/**
 * @param {DriftReport} report
 * @param {string} sourceName
 */
function renderSummary(report, sourceName) {
  const driftedCount = report.columns.filter(({ drifted }) => drifted).length;
  const findings = [
    driftedCount > 0 && `${count(driftedCount)} of ${counted(report.columns.length, "column")}`,
    report.prediction.drifted && "the predictions",
  ].filter(Boolean);
  const hasDrift = findings.length > 0;
  return notice(
    hasDrift ? "warning" : "good",
    h(
      "p",
      { role: "status" },
      h("b", hasDrift ? `Drift detected in ${findings.join(" and in ")}.` : "No drift detected."),
      ` Compared ${counted(report.rows, "row")} of ${sourceName}`,
      ` with ${counted(report.reference_rows, "training row")}.`,
      " Only labels can show whether the model has become less accurate.",
    ),
  );
}

/** @param {Drift} drift */
function renderDriftBadge({ drifted }) {
  return drifted ? h("span.badge.warning", "Drifted") : h("span.badge.neutral", "No drift");
}

/**
 * Renders the first distribution of `drift`, which is the one that determines its `psi`.
 * @param {string} title
 * @param {Drift} drift
 * @param {string} referenceLabel
 */
function renderDistribution(title, drift, referenceLabel) {
  const [distribution] = drift.distributions;
  if (!distribution) return null;
  const { measure, output, bins } = distribution;
  const maxFraction = Math.max(...bins.flatMap(({ reference, current }) => [reference, current]));

  /**
   * @param {number} fraction
   * @param {string} className
   */
  const renderBar = (fraction, className) =>
    h(
      "div.fraction",
      percent(fraction),
      h(`i.bar.${className}`, { style: { "--share": fraction / (maxFraction || 1) } }),
    );
  /** @param {Distribution["bins"][number]} bin */
  const renderLabel = ({ kind, label }) => (kind === "values" ? label : h("em", label));
  const measureLabel = MEASURE_LABELS[measure] ?? measure;
  return [
    h("div.actions.left", h("h3", title), renderDriftBadge(drift)),
    table(
      title,
      [
        [
          output ? `Predicted ${measureLabel.toLowerCase()} (${output})` : measureLabel,
          renderLabel,
        ],
        [referenceLabel, ({ reference }) => renderBar(reference, "plain"), "distribution"],
        ["New rows", ({ current }) => renderBar(current, "own"), "distribution"],
      ],
      bins,
    ),
  ];
}
