import { percent } from "./format.js";

/** The title, description and formatter of each metric that is a fraction of the labels' total. */
export const RELATIVE_METRICS = {
  wape: ["WAPE", "Total error over total actual value", percent],
  bias: ["Bias", "Above zero, predictions are too high", percent],
};
