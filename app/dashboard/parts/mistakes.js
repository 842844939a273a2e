// Where a model is wrong: a confusion matrix for classes, predicted against actual for quantities.

import { h, svg } from "../lib/dom.js";
import { count, counted, literal, number, percent, shortPercent } from "../lib/format.js";
import { card, scroller, table } from "./layout.js";
import { axisTicks, padded } from "./scales.js";

const TITLE = "Where is it wrong?";

export function mistakesCard({ sample, confusion_matrix: matrix, classes, threshold }, spec) {
  if (sample) {
    const about = `Predicted against actual, for ${counted(sample.actual.length, "scored row")}.`;
    return card(TITLE, `${about} Right ones lie on the line.`, scatter(sample));
  }
  if (!matrix) return null;
  if (spec.task === "multilabel") {
    return card(TITLE, "Rows for each label.", labelTable(matrix, classes ?? spec.target));
  }
  const rule =
    spec.task === "binary" && threshold !== undefined
      ? ` It answers “${classes[1]}” above a probability of ${shortPercent(threshold)}.`
      : "";
  return card(
    TITLE,
    `Rows by their actual and predicted class.${rule}`,
    confusion(matrix, classes),
  );
}

function confusion(matrix, classes) {
  const isSmall = classes.length <= 4;
  const heading = (scope, label) => h("th", { scope, title: literal(label) }, literal(label));
  const rows = matrix.map((cells, actual) => {
    const total = cells.reduce((sum, cell) => sum + cell) || 1;
    return h(
      "tr",
      heading("row", classes[actual]),
      cells.map((cell, guess) =>
        h(
          `td.${guess === actual ? "good" : "bad"}`,
          { style: { "--share": Math.sqrt(cell / total) } },
          h(cell ? "b" : "span.muted", count(cell)),
          isSmall &&
            cell > 0 &&
            h("small", `${percent(cell / total)} ${guess === actual ? "right" : "wrong"}`),
        ),
      ),
    );
  });
  const head = h(
    "thead",
    h("tr", h("td"), h("th.axis", { colspan: classes.length, scope: "colgroup" }, "Predicted")),
    h(
      "tr",
      h("th.axis", { scope: "col" }, "Actual"),
      classes.map((label) => heading("col", label)),
    ),
  );
  return scroller(
    "Confusion matrix",
    h(`table.matrix.${isSmall ? "roomy" : "dense"}`, head, h("tbody", rows)),
  );
}

function labelTable(matrices, labels) {
  const cell = (actual, guess) => (matrix) => count(matrix[actual][guess]);
  return table(
    "Mistakes by label",
    [
      ["Label", (_, index) => literal(labels?.[index] ?? index)],
      ["Found", cell(1, 1), "number"],
      ["Missed", cell(1, 0), "number"],
      ["False alarms", cell(0, 1), "number"],
    ],
    matrices,
  );
}

function scatter({ actual, predicted }) {
  const [left, right, top, bottom] = [72, 470, 8, 270];
  const [low, high] = padded(Math.min(...actual, ...predicted), Math.max(...actual, ...predicted));
  const x = (value) => left + ((value - low) / (high - low)) * (right - left);
  const y = (value) => bottom - ((value - low) / (high - low)) * (bottom - top);
  return svg(
    "svg.scatter",
    { viewBox: "0 0 490 312", role: "img", "aria-label": "Predicted against actual" },
    axisTicks(low, high, 5).map((tick) => [
      svg("path.grid", { d: `M${left} ${y(tick)}H${right}M${x(tick)} ${top}V${bottom}` }),
      svg("text", { x: x(tick), y: bottom + 18 }, number(tick)),
      svg("text.end", { x: left - 8, y: y(tick) + 4 }, number(tick)),
    ]),
    svg("path.ideal", { d: `M${left} ${bottom}L${right} ${top}` }),
    actual.map((value, row) =>
      svg(
        "circle",
        { cx: x(value), cy: y(predicted[row]), r: 3 },
        svg("title", `Actual ${number(value)}, predicted ${number(predicted[row])}`),
      ),
    ),
    svg("text", { x: (left + right) / 2, y: 308 }, "Actual"),
    svg("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, "Predicted"),
  );
}
