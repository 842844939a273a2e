// The decision rule of a binary or multilabel model.

import { h } from "./dom.js";
import { literal, shortPercent } from "./format.js";

/**
 * Returns null if the response has no `threshold`.
 * @param {{ threshold?: number | null, classes?: unknown[], predictions: unknown[] }} response
 */
export function describeThreshold({ threshold, classes, predictions }) {
  if (threshold === undefined || threshold === null) return null;
  const isBinary = classes && !Array.isArray(predictions[0]);
  const subject = isBinary ? `“${literal(classes[1])}”` : "A label";
  return h(
    "p.threshold",
    `${subject} is predicted when its chance is above the model's threshold of `,
    h("b", shortPercent(threshold)),
    ".",
  );
}
