// Ranges and ticks for values of any size: a loss that blows up passes 1e300.

const HEADROOM = 0.06;
const MOST_BASELINES = 3;

/** On a linear scale losses are cut off, so that one wild curve does not flatten the rest. */
export function valueRange(min, max, baseline, { isLoss, logScale }) {
  const values = [min, max, baseline].filter((v) => Number.isFinite(v) && (v > 0 || !logScale));
  if (!values.length) return [logScale ? 0.1 : 0, 1];
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (logScale)
    return padded(Math.log10(low), Math.log10(high)).map((end) => 10 ** Math.min(end, 308));
  if (isLoss && baseline > 0 && min < baseline) high = Math.min(high, MOST_BASELINES * baseline);
  const [bottom, top] = padded(low, high);
  return [low >= 0 ? Math.max(bottom, 0) : bottom, top];
}

export function padded(low, high) {
  const margin = Math.max(HEADROOM * (high - low), 0.003 * Math.abs(high)) || HEADROOM;
  return [low - margin, high + margin];
}

/** About `wanted` round values, in steps of 1, 2 or 5 times a power of ten. */
export function axisTicks(min, max, wanted) {
  const rough = (max - min) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * 1.25 >= rough);
  const first = Math.ceil(min / step);
  const length = Math.floor(max / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

export function logTicks(min, max, wanted) {
  const [low, high] = [Math.log10(min), Math.log10(max)];
  if (high - low < 1) return axisTicks(min, max, wanted);
  if (high - low > 3)
    return axisTicks(low, high, wanted)
      .filter(Number.isInteger)
      .map((power) => 10 ** power);
  return [0, 1, 2, 3]
    .flatMap((decade) => [1, 2, 5].map((factor) => factor * 10 ** (Math.floor(low) + decade)))
    .filter((tick) => tick >= min && tick <= max);
}
