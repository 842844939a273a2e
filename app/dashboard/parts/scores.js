// A score never stands alone: the baseline is beside it.

import { h } from "../lib/dom.js";
import { counted, number, percent } from "../lib/format.js";
import { createDistinctFormat } from "../lib/precision.js";
import { metric } from "../lib/words.js";
import { card, table, twoLines } from "./layout.js";

export const BASELINE = "The baseline is the best guess that ignores all inputs.";

export function scoresCard({ loss, baseline, metrics, rows, scored_on: scoredOn }) {
  const where =
    scoredOn === "validation"
      ? `On ${counted(rows, "held-out row")}.`
      : `On its ${counted(rows, "training row")}, so new rows may score worse.`;
  return card(
    "How good is it?",
    `${where} ${BASELINE}`,
    againstBaseline(loss, baseline.value),
    table(
      "Scores",
      [
        ["Score", (name) => twoLines(metric(name).title, metric(name).meaning)],
        ["Model", (name) => h("b", metric(name).format(metrics[name])), "number"],
        ["Baseline", (name) => metric(name).format(baseline.metrics[name]), "number muted"],
      ],
      Object.keys(metrics),
    ),
  );
}

/** A loss and its baseline as two bars. */
export function againstBaseline(value, baseline, name = "Model") {
  const longest = Math.max(Math.abs(value), Math.abs(baseline)) || 1;
  const bar = (words, loss, kind) => [
    h("span", words),
    h(`i.bar.${kind}`, { style: { "--share": Math.abs(loss) / longest } }),
    h("b", createDistinctFormat([value, baseline])(loss)),
  ];
  const [tone, headline, rest] = compare(value, baseline);
  return h(
    `div.versus.${tone}`,
    h("p", h("strong", headline), " ", rest),
    h("div.bars", bar(name, value, "own"), bar("Baseline", baseline, "plain")),
  );
}

/** For a cell of a table. */
export function lossCell(scores) {
  return scores
    ? twoLines(number(scores.loss), `baseline ${number(scores.baseline.value)}`)
    : number(null);
}

/** The tone, the headline and the rest of its sentence. */
function compare(value, baseline) {
  const gap = Math.abs(value - baseline);
  if (gap <= 0.005 * Math.abs(baseline)) return ["neutral", "No better", "than the baseline"];
  const [tone, way] = value < baseline ? ["good", "less"] : ["bad", "more"];
  if (value < 0 || baseline <= 0) return [tone, number(gap), `${way} loss than the baseline`];
  if (value < 2 * baseline) return [tone, percent(gap / baseline), `${way} loss than the baseline`];
  return [tone, `${number(Number((value / baseline).toPrecision(2)))}×`, "the baseline's loss"];
}
