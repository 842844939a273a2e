// The reasons column of the predictions table.

/** @import { ApiRequest } from "../lib/api.js" */
/** @import { Explanation, Predictions } from "../lib/responses.js" */
/** @import { TableColumn } from "./layout.js" */

import { withQuery } from "../lib/address.js";
import { Problem, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { literal, number, percent } from "../lib/format.js";

const REASON_COUNT = 3;
const LIMIT_EXCEEDED_STATUS = 413;
const formatPercentagePoints = new Intl.NumberFormat("en", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  signDisplay: "exceptZero",
}).format;

/**
 * Sends the predict `request`, with explanations for its first `rowCount` rows only.
 * If that exceeds the server's limit on explanations, returns the predictions without them.
 * @param {ApiRequest} request
 * @param {number} rowCount
 * @returns {Promise<Predictions>}
 */
export async function fetchExplainedPredictions(request, rowCount) {
  const query = { explain: String(REASON_COUNT), explain_rows: String(rowCount) };
  try {
    return await send({ ...request, path: withQuery(request.path, query) });
  } catch (error) {
    if (!(error instanceof Problem && error.status === LIMIT_EXCEEDED_STATUS)) throw error;
    /** @type {Predictions} */
    const response = await send(request);
    const warning = { code: "no_explanations", detail: `Reasons are omitted. ${error.message}` };
    return { ...response, warnings: [...response.warnings, warning] };
  }
}

/**
 * @param {Predictions} response
 * @returns {TableColumn<unknown>}
 */
export function createReasonsColumn({ explanations, classes }) {
  if (!explanations) return false;
  return [
    "Reasons",
    (_, rowIndex) => {
      const explanation = explanations[rowIndex];
      return explanation ? renderExplanation(explanation, classes) : literal(null);
    },
    "reasons",
  ];
}

/**
 * @param {Explanation} explanation
 * @param {unknown[] | undefined} classes Defined for a classifier, whose contributions are
 *   probabilities. A binary classifier explains its positive class, `classes[1]`.
 */
function renderExplanation({ base_value: baseValue, columns, remainder, output }, classes) {
  /** @param {number} contribution */
  const formatContribution = (contribution) =>
    classes
      ? `${formatPercentagePoints(100 * contribution)} points`
      : `${contribution > 0 ? "+" : ""}${number(contribution)}`;
  /**
   * @param {string} label
   * @param {string} value
   * @param {string} [className]
   */
  const renderTerm = (label, value, className) =>
    h("li", { class: className }, h("span", { title: label }, label), " ", h("span.number", value));

  const outputName = output ?? classes?.[1];
  const baseLabel = classes
    ? `Average chance of ${literal(outputName)}`
    : `Average prediction${outputName === undefined ? "" : ` (${literal(outputName)})`}`;
  return h(
    "ul",
    renderTerm(baseLabel, (classes ? percent : number)(baseValue), "muted"),
    columns.map(({ column, value, contribution }) =>
      renderTerm(
        value === null ? `${column} is missing` : `${column} = ${value}`,
        formatContribution(contribution),
      ),
    ),
    columns.length === REASON_COUNT &&
      renderTerm("Other columns", formatContribution(remainder), "muted"),
  );
}
