/** @import { TableColumn } from "./layout.js" */

import { focusOn, h, show } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { table } from "./layout.js";

const INITIAL_ROW_COUNT = 10;
const PAGE_ROW_COUNT = 100;

/**
 * Returns a table of the first rows, with a button that appends the next page.
 * @template Row
 * @param {string} label
 * @param {TableColumn<Row>[]} columns
 * @param {Row[]} rows
 */
export function createPagedTable(label, columns, rows) {
  const element = h("div.stack");

  /** @param {number} rowCount */
  function renderRows(rowCount) {
    const region = table(label, columns, rows.slice(0, rowCount));
    const showNextPage = () => focusOn(renderRows(rowCount + PAGE_ROW_COUNT));
    show(
      element,
      region,
      rows.length > rowCount &&
        h(
          "div.actions.left",
          h("button.small", { type: "button", onclick: showNextPage }, "Show more"),
          h("small", `${count(rowCount)} of ${count(rows.length)}`),
        ),
    );
    return region;
  }

  renderRows(INITIAL_ROW_COUNT);
  return element;
}
