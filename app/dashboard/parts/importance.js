import { get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { card } from "./layout.js";
import { outlet } from "./states.js";

const MOST_COLUMNS = 10;

export function importanceCard(model, signal) {
  const body = outlet();
  body.load("Shuffling each column in turn…", () =>
    send(get(`/v1/models/${model}/importance`), signal).then(bars, (error) =>
      h("p.muted", error.message),
    ),
  );
  return card("Which columns matter?", "How much the loss rises when a column is shuffled.", body);
}

function bars({ columns }) {
  const largest = Math.max(columns[0].importance, Number.MIN_VALUE);
  const rows = columns
    .slice(0, MOST_COLUMNS)
    .map(({ column, importance }) => [
      h("span", { title: column }, column),
      h("i.bar.own", { style: { "--share": Math.max(importance, 0) / largest } }),
      h("span.muted", number(Number(importance.toPrecision(2)))),
    ]);
  const others = columns.length - rows.length;
  return [
    h("div.bars", rows),
    others > 0 && h("small", `Not shown: ${counted(others, "column")} of less weight.`),
  ];
}
