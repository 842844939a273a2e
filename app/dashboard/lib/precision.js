// Number formats whose precision depends on the values that are shown together.

import { number } from "./format.js";

const MIN_DIGIT_COUNT = 5;
const MAX_DIGIT_COUNT = 15;

/**
 * Returns `number`, or a format with more significant digits if that is required to give each
 * distinct number in `values` a distinct text.
 * @param {unknown[]} values Items that are not numbers are ignored.
 * @returns {typeof number}
 */
export function createDistinctFormat(values) {
  const numbers = [...new Set(values.filter((value) => typeof value === "number"))];
  /** @param {typeof number} format */
  const isDistinct = (format) => new Set(numbers.map(format)).size === numbers.length;
  if (isDistinct(number)) return number;
  for (let digitCount = MIN_DIGIT_COUNT; digitCount <= MAX_DIGIT_COUNT; digitCount++) {
    const { format } = new Intl.NumberFormat("en", { maximumSignificantDigits: digitCount });
    if (isDistinct((value) => format(Number(value)))) {
      return (value) => (typeof value === "number" ? format(value) : number(value));
    }
  }
  return number;
}
