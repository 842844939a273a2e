// Finds the actual values and the predictions in delimited text.

/** @typedef {{ y_true: string, y_pred: string }} ColumnNames An empty name is unspecified. */

const ACTUAL_PATTERN = /^(y_true|actual|label)$/i;
const PREDICTION_PATTERN = /^(y_pred|predicted|prediction|forecast|probability)$/i;
const NUMBER_PATTERN = /^[-+]?[\d.,\s]*\d(e[-+]?\d+)?\s*%?$/i;
const MAX_SERIES_COUNT = 20;

/**
 * Completes `specified` from the first line of `text`: with conventional names, or else with the
 * only two columns. A specified name is never changed, and is never used for the other role.
 * @param {string} text
 * @param {ColumnNames} specified
 * @returns {ColumnNames}
 */
export function inferColumnNames(text, specified) {
  const [header = []] = splitRows(text, 1);
  const hasHeader = header.length !== 2 || !isNumber(header[1]);
  const usedNames = [specified.y_true.toLowerCase(), specified.y_pred.toLowerCase()];
  const names = hasHeader ? header : ["column_1", "column_2"];
  const unusedNames = names.filter((name) => !usedNames.includes(name.toLowerCase()));
  let actual = specified.y_true || unusedNames.find((name) => ACTUAL_PATTERN.test(name));
  let prediction = specified.y_pred || unusedNames.find((name) => PREDICTION_PATTERN.test(name));
  if (names.length === 2) {
    const candidates = unusedNames.filter((name) => name !== actual && name !== prediction);
    if (candidates.length === Number(!actual) + Number(!prediction)) {
      actual ||= candidates.shift();
      prediction ||= candidates.shift();
    }
  }
  return { y_true: actual ?? "", y_pred: prediction ?? "" };
}

/**
 * Returns `text` as tab-separated columns if each of its lines is a series, such as `1,0,1` above
 * `0.9,0.2,0.3`, with or without a leading name. Returns null for any other table.
 * @param {string} text
 * @param {ColumnNames} specified
 */
export function transposeSeries(text, specified) {
  const rows = splitRows(text, MAX_SERIES_COUNT + 1);
  const [firstRow = []] = rows;
  if (rows.length < 2 || rows.length > MAX_SERIES_COUNT || firstRow.length < 3) return null;
  if (rows.some((row) => row.length !== firstRow.length)) return null;
  const columns = firstRow.map((_, index) => rows.map((row) => row[index] ?? ""));
  const [firstColumn = []] = columns;
  if (!hasSeriesNames(firstColumn, specified)) {
    const selectsColumn = Object.values(specified).some((name) => /^column_\d+$/i.test(name));
    if (selectsColumn || !isSeriesPair(rows)) return null;
    if (isNumber(firstColumn[1])) columns.unshift(["actual", "predicted"]);
  }
  return columns.map((cells) => cells.join("\t")).join("\n");
}

/**
 * @param {string[]} firstColumn
 * @param {ColumnNames} specified
 */
function hasSeriesNames(firstColumn, { y_true: actual, y_pred: prediction }) {
  return (
    firstColumn.some((name) => (actual ? name === actual : ACTUAL_PATTERN.test(name))) &&
    firstColumn.some((name) => (prediction ? name === prediction : PREDICTION_PATTERN.test(name)))
  );
}

/**
 * Distinguishes two series from a header above one record, and from two records with an id.
 * @param {string[][]} rows
 */
function isSeriesPair([firstRow = [], secondRow = [], ...otherRows]) {
  const startIndex = isNumber(secondRow[0]) ? 0 : 1;
  const labels = firstRow.slice(startIndex);
  const canBeHeader = !labels.every(isNumber) && new Set(labels).size === labels.length;
  const hasPredictions = secondRow.slice(startIndex).every(isNumber);
  return otherRows.length === 0 && labels.length >= 3 && hasPredictions && !canBeHeader;
}

/**
 * @param {string} text
 * @param {number} maxRowCount
 */
function splitRows(text, maxRowCount) {
  const lines = text.replace(/^\s*\n/, "").split(/[\r\n]+/, maxRowCount);
  const separator = ["\t", ";"].find((candidate) => lines[0]?.includes(candidate)) ?? ",";
  return lines
    .filter((line) => line.trim())
    .map((line) => line.replace(/^\s*\[(.*)\],?\s*$/, "$1").split(separator))
    .map((cells) => cells.map((cell) => cell.trim().replaceAll('"', "")));
}

/** @param {string | undefined} cell */
function isNumber(cell) {
  return NUMBER_PATTERN.test(cell ?? "");
}
