// A dataset as Talweg understood it.

import { h } from "../lib/dom.js";
import { NOTHING, count, literal, percent, predicted } from "../lib/format.js";
import { createDistinctFormat } from "../lib/precision.js";
import { card, folded, table } from "./layout.js";

export function columnsCard(dataset, ignored) {
  const { columns, rows, preview } = dataset;
  const leaveOut = ({ name }) =>
    h("input", {
      type: "checkbox",
      name: "ignore",
      value: name,
      checked: ignored.includes(name),
      "aria-label": `Leave out ${name}`,
    });
  const gaps = ({ missing }) =>
    missing ? `${count(missing)} (${percent(missing / rows)})` : NOTHING;
  return card(
    "Columns",
    !dataset.shapes && "Leave out any that will not be known yet when you need a prediction.",
    table(
      "Columns",
      [
        ["Name", ({ name }) => h("b", name)],
        ["Type", ({ type }) => h("span.tag", type)],
        ["Values", values, "wide"],
        ["Gaps", gaps, "number"],
        !dataset.shapes && ["Leave out", leaveOut, "number pinned"],
      ],
      columns,
    ),
    folded(
      "The first rows",
      table(
        "The first rows",
        columns.map(({ name, type }) => [
          name,
          (row) => literal(row[name]),
          type === "number" ? "number" : "whole",
        ]),
        preview,
      ),
    ),
  );
}

function values({ min, max, mean, unit, top, distinct, type }) {
  if (min !== undefined) {
    if (unit === "%") [min, max, mean] = [min, max, mean].map((value) => value && 100 * value);
    const format = createDistinctFormat([min, max]);
    const range = [predicted(min, format), "to", predicted(max, format), unit]
      .filter(Boolean)
      .join(" ");
    return [range, mean !== undefined && h("span.muted", ` · mean ${format(mean)}`)];
  }
  if (!top) return NOTHING;
  const shown = top.slice(0, type === "text" || type === "id" ? 1 : undefined);
  const others = distinct - shown.length;
  return [
    shown.map(({ value }) => literal(value)).join(", "),
    others > 0 && h("span.muted", ` and ${count(others)} more`),
  ];
}
