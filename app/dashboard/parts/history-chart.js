// A line chart over a monitor's periods, with alert markers and a legend that displays values.

/** @import { Frequency } from "../lib/responses.js" */

import { h, show } from "../lib/dom.js";
import { formatPeriod, formatPeriodStart } from "../lib/periods.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { axisTicks } from "./scales.js";

const FONT = "12px Inter, sans-serif";
const TICK_SPACING_PIXELS = 135;
const MAX_POINT_MARKER_COUNT = 62;

/**
 * @typedef {object} ChartSeries
 * @property {string} name
 * @property {string} color The name of a CSS custom property.
 * @property {(number | null | undefined)[]} values One per period. The line has a gap at null
 *   (no labels), and continues across undefined (no predictions).
 * @property {number[]} alertIndices The indices of the periods that have an alert.
 * @property {boolean} [isDashed]
 */

/**
 * @param {object} options
 * @param {string} options.label The accessible name.
 * @param {string[]} options.times The start of each period, in chronological order.
 * @param {Frequency} options.frequency
 * @param {ChartSeries[]} options.series
 * @param {(value: number | null | undefined) => string} options.formatValue
 * @param {AbortSignal} options.signal Destroys the chart.
 */
export function createHistoryChart({ label, times, frequency, series, formatValue, signal }) {
  const seconds = times.map((time) => Date.parse(time) / 1000);
  const container = h("div.plot", { role: "img", "aria-label": label });
  const periodLabel = h("span.muted");
  const legendEntries = series.map((entry, index) => {
    const valueLabel = h("b");
    const swatch = h("i.swatch", { style: { color: `var(${entry.color})` } });
    const attributes = { "aria-pressed": "true", onclick: () => toggleSeries(index) };
    const button = h("button", attributes, swatch, entry.name, valueLabel);
    return { ...entry, valueLabel, button };
  });
  const lastValueIndex = times.findLastIndex((_, index) =>
    series.some(({ values }) => typeof values[index] === "number"),
  );
  /** @type {uPlot | undefined} */
  let plot;

  /** @param {string} property */
  const getColor = (property) => getComputedStyle(container).getPropertyValue(property);
  const getSize = () => ({ width: container.clientWidth, height: container.clientHeight });
  /** @param {number} index */
  const isSeriesVisible = (index) => legendEntries[index]?.button.ariaPressed === "true";

  /** @param {number} index */
  function toggleSeries(index) {
    const isVisible = !isSeriesVisible(index);
    legendEntries[index]?.button.setAttribute("aria-pressed", String(isVisible));
    plot?.setSeries(index + 1, { show: isVisible });
  }

  /** @param {number} periodIndex */
  function updateLegend(periodIndex) {
    for (const { valueLabel, values } of legendEntries) {
      show(valueLabel, formatValue(values[periodIndex]));
    }
    const time = times[periodIndex];
    show(periodLabel, time && formatPeriod(time, frequency));
  }

  /** @param {uPlot} chart */
  function drawAlertMarkers(chart) {
    const { ctx: context } = chart;
    const radius = 7 * devicePixelRatio;
    context.save();
    context.setLineDash([]);
    context.lineWidth = 2 * devicePixelRatio;
    context.strokeStyle = getColor("--bad");
    for (const { values, alertIndices } of series.filter((_, index) => isSeriesVisible(index))) {
      for (const index of alertIndices) {
        const x = chart.valToPos(seconds[index] ?? Number.NaN, "x", true);
        const y = chart.valToPos(values[index] ?? Number.NaN, "y", true);
        context.beginPath();
        context.arc(x, y, radius, 0, 2 * Math.PI);
        context.stroke();
      }
    }
    context.restore();
  }

  function buildPlot() {
    if (!container.isConnected) return;
    plot?.destroy();
    const axis = { font: FONT, stroke: getColor("--muted"), ticks: { show: false }, space: 0 };
    /** @type {uPlot.Options} */
    const options = {
      ...getSize(),
      padding: [14, frequency === "hour" ? 60 : 44, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false } },
      scales: {
        x: { time: false, range: (_, min, max) => (min < max ? [min, max] : [min - 1, max + 1]) },
        y: { range: (_, min, max) => computeValueRange(min, max) },
      },
      axes: [
        {
          ...axis,
          size: 30,
          grid: { show: false },
          splits: (chart) => selectTimeTicks(seconds, chart.width - 110),
          values: (_, ticks) =>
            ticks.map((tick) => formatPeriodStart(times[seconds.indexOf(tick)] ?? "", frequency)),
        },
        {
          ...axis,
          size: (_, labels) => 20 + 7 * Math.max(6, ...(labels ?? []).map(({ length }) => length)),
          grid: { stroke: getColor("--line"), width: 1 },
          splits: (_, __, min, max) => axisTicks(min, max, 6),
          values: (_, ticks) => ticks.map((tick) => formatValue(tick)),
        },
      ],
      series: [
        {},
        ...series.map(({ color, values, isDashed }, index) => ({
          show: isSeriesVisible(index),
          stroke: getColor(color),
          width: isDashed ? 1 : 2,
          dash: isDashed ? [5, 4] : [],
          points: {
            show: true,
            size: 5,
            fill: getColor(color),
            filter: selectPointMarkers(values, !isDashed),
          },
        })),
      ],
      hooks: {
        draw: [drawAlertMarkers],
        setCursor: [({ cursor }) => updateLegend(cursor.idx ?? lastValueIndex)],
      },
    };
    plot = new uPlot(options, [seconds, ...series.map(({ values }) => values)], container);
  }

  const observer = new ResizeObserver(() => (plot ? plot.setSize(getSize()) : buildPlot()));
  document.fonts.load(FONT).finally(() => signal.aborted || observer.observe(container));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", buildPlot, { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    plot?.destroy();
  });
  updateLegend(lastValueIndex);
  const hasAlerts = series.some(({ alertIndices }) => alertIndices.length > 0);
  return [
    container,
    h(
      "div.legend",
      legendEntries.map(({ button }) => button),
      hasAlerts && h("div.alert-key", "Alert"),
      periodLabel,
    ),
  ];
}

/**
 * The range includes zero, so that small fluctuations are not magnified.
 * @param {number | null} min
 * @param {number | null} max
 * @returns {[number, number]}
 */
function computeValueRange(min, max) {
  const [low, high] = [Math.min(min ?? 0, 0), Math.max(max ?? 0, 0)];
  return low < high ? [1.06 * low, 1.06 * high] : [0, 1];
}

/**
 * Returns the period starts that are at least TICK_SPACING_PIXELS apart on an axis of `width`.
 * @param {number[]} seconds
 * @param {number} width
 */
function selectTimeTicks(seconds, width) {
  const duration = (seconds.at(-1) ?? 0) - (seconds[0] ?? 0);
  const minSpacing = (duration * TICK_SPACING_PIXELS) / Math.max(width, 1);
  /** @type {number[]} */
  const ticks = [];
  for (const time of seconds) {
    if (time - (ticks.at(-1) ?? Number.NEGATIVE_INFINITY) >= minSpacing) ticks.push(time);
  }
  return ticks;
}

/**
 * Returns the indices to mark. An isolated value is always marked, because it has no line segment.
 * @param {ChartSeries["values"]} values
 * @param {boolean} marksAllIfSparse
 */
function selectPointMarkers(values, marksAllIfSparse) {
  const marksAll = marksAllIfSparse && values.length <= MAX_POINT_MARKER_COUNT;
  /** @param {number} index */
  const hasValue = (index) => typeof values[index] === "number";
  return [...values.keys()].filter(
    (index) => hasValue(index) && (marksAll || !(hasValue(index - 1) || hasValue(index + 1))),
  );
}
