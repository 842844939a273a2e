// Builds a loss request from the loss form, and lists the options that the request applies.

import { withQuery } from "./address.js";
import { getFieldText } from "./forms.js";
import { inferColumnNames, transposeSeries } from "./pasted-table.js";
import { asList } from "./requests.js";

/**
 * @typedef {{ name: string, parameters: { name: string, default: unknown }[] }} Loss
 * @typedef {{ text: string, file?: File | null }} Source With `file`, `text` is its first lines.
 * @typedef {Record<string, unknown>} Options
 * @typedef {object} LossRequest
 * @property {string} path
 * @property {import("./api.js").RequestBody} body
 * @property {[label: string, value: string][]} appliedOptions
 */

const WORST_ROW_COUNT = 10;
const COLUMN_FIELDS = ["y_true", "y_pred", "sample_weight", "group_by"];
const OPTION_LABELS = {
  y_true: "Actual values",
  y_pred: "Predictions",
  sample_weight: "Weights",
  group_by: "Grouped by",
  classes: "Classes",
  from_logits: "Logits",
  class_weight: "Class weights",
  reduction: "Reduction",
};

/**
 * Returns the column names that a request would use, and the text in column layout.
 * @param {FormData} fields
 * @param {Source} source
 */
export function resolveColumns(fields, { text, file }) {
  const specified = { y_true: getText(fields, "y_true"), y_pred: getText(fields, "y_pred") };
  if (isJson(text)) return { names: specified, transposedText: null };
  const transposedText = file ? null : transposeSeries(text, specified);
  return { names: inferColumnNames(transposedText ?? text, specified), transposedText };
}

/**
 * Throws if pasted JSON is malformed or contradicts `fields`.
 * @param {Loss} loss
 * @param {FormData} fields
 * @param {Source} source
 * @returns {LossRequest}
 */
export function buildLossRequest(loss, fields, source) {
  const path = `/v1/losses/${loss.name}`;
  const { names, transposedText } = resolveColumns(fields, source);
  const classes = asList(getText(fields, "classes"));
  const options = omitEmptyValues({
    ...names,
    sample_weight: getText(fields, "sample_weight"),
    group_by: getText(fields, "group_by"),
    classes: classes.length > 0 && classes,
    from_logits: fields.has("from_logits"),
  });
  const parameterTexts = omitEmptyValues(
    Object.fromEntries(loss.parameters.map(({ name }) => [name, getText(fields, name)])),
  );
  const { text, file } = source;
  if (!file && isJson(text) && !isJsonLines(text)) {
    const request = mergeOptions(parseJsonRequest(text), options, parameterTexts);
    const arrayNames = Object.fromEntries(
      COLUMN_FIELDS.filter((name) => request[name] instanceof Object).map((name) => [
        name,
        options[name] ?? name,
      ]),
    );
    return {
      path,
      body: { json: { worst: WORST_ROW_COUNT, ...request } },
      appliedOptions: listOptions(loss, { ...request, ...arrayNames }, Object(request.params)),
    };
  }

  const query = Object.entries({ ...options, ...parameterTexts, worst: WORST_ROW_COUNT });
  const upload = file ?? (isJson(text) && new File([text], "predictions.jsonl"));
  const appliedOptions = listOptions(
    loss,
    { y_true: "y_true", y_pred: "y_pred", ...options },
    parameterTexts,
  );
  if (transposedText) appliedOptions.push(["Layout", "Each pasted line is one column"]);
  return {
    path: withQuery(path, Object.fromEntries(query.map(([name, value]) => [name, String(value)]))),
    body: upload ? { file: upload } : { text: transposedText ?? text },
    appliedOptions,
  };
}

/**
 * Adds the column `sample_weight`, which the API applies by default if a table has it.
 * @param {LossRequest} request
 * @param {{ worst: { weight?: number | null }[] }} report
 */
export function listAppliedOptions({ body, appliedOptions }, { worst }) {
  const label = OPTION_LABELS.sample_weight;
  const isWeighted = typeof worst[0]?.weight === "number";
  const isListed = body.json || appliedOptions.some((option) => option[0] === label);
  return isWeighted && !isListed ? [...appliedOptions, [label, "sample_weight"]] : appliedOptions;
}

/**
 * A column option selects an array of `request` by its key, unless `request` names a dataset.
 * @param {Options} request
 * @param {Options} options
 * @param {Options} parameterTexts
 */
function mergeOptions(request, options, parameterTexts) {
  const merged = { ...request };
  /** @type {Options} */
  const selectedArrays = {};
  for (const [name, value] of Object.entries(options)) {
    if (!COLUMN_FIELDS.includes(name) || "dataset" in request) {
      setOption(merged, name, value);
    } else if (Object.hasOwn(request, String(value))) {
      selectedArrays[name] = request[String(value)];
      delete merged[String(value)];
    } else {
      throw new Error(`The pasted JSON has no key “${value}”. Correct or clear that column name.`);
    }
  }
  const params = { ...Object(request.params) };
  for (const [name, text] of Object.entries(parameterTexts)) {
    setOption(params, name, parseParameter(String(text)));
    merged.params = params;
  }
  return { ...merged, ...selectedArrays };
}

/**
 * @param {Options} target
 * @param {string} name
 * @param {unknown} value
 */
function setOption(target, name, value) {
  if (name in target && String(target[name]) !== String(value)) {
    throw new Error(
      `${name} is ${formatValue(target[name])} in the pasted JSON, but ${formatValue(value)} ` +
        "under “More options”. Remove one of them.",
    );
  }
  target[name] ??= value;
}

/**
 * Parses a number, a boolean or a list. Returns any other text as is, for the API to reject.
 * @param {string} text
 * @returns {unknown}
 */
function parseParameter(text) {
  if (text.includes(",")) return asList(text.replace(/^\[|\]$/g, "")).map(parseParameter);
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

/**
 * @param {string} text
 * @returns {Options}
 */
function parseJsonRequest(text) {
  try {
    return JSON.parse(text, preserveLargeInteger);
  } catch (error) {
    throw new Error(`The pasted JSON is malformed: ${Object(error).message}`);
  }
}

/**
 * A `JSON.parse` reviver. Rounding to float64 would merge distinct ids above 2^53.
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source: string }} [context]
 */
function preserveLargeInteger(_key, value, context) {
  const isLarge = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isLarge && context ? Object(JSON).rawJSON(context.source) : value;
}

/**
 * @param {Loss} loss
 * @param {Options} options
 * @param {Options} parameters
 * @returns {[string, string][]}
 */
function listOptions(loss, options, parameters) {
  const entries = [
    ...Object.entries(OPTION_LABELS).map(([name, label]) => [label, options[name]]),
    ...loss.parameters.map(({ name, default: value }) => [name, parameters[name] ?? value]),
  ];
  return entries
    .filter(([, value]) => value !== undefined && value !== null)
    .map(([label, value]) => [String(label), formatValue(value)]);
}

/** @param {unknown} value */
function formatValue(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.join(", ");
  return value instanceof Object ? JSON.stringify(value) : String(value);
}

/** @param {Options} options */
function omitEmptyValues(options) {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value));
}

/**
 * @param {FormData} fields
 * @param {string} name
 */
function getText(fields, name) {
  return getFieldText(fields, name) ?? "";
}

/** @param {string} text */
function isJson(text) {
  return text.trimStart().startsWith("{");
}

/** @param {string} text */
function isJsonLines(text) {
  return /^\s*\{.*\}\s*\n\s*\{/.test(text);
}
