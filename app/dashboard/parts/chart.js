// Curves over epochs, with a baseline, a marked epoch, a log scale and a legend that reads values.

import { h, show, svg } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { checkbox } from "./controls.js";
import { axisTicks, logTicks, valueRange } from "./scales.js";

const COLOURS = 8;
const DASHES = [[], [7, 4], [2, 3], [8, 3, 2, 3], [14, 4], [2, 8], [8, 2, 2, 2, 2, 2], [5, 9]];
const FONT = "12px Inter, sans-serif";
const LONG_CURVE = 2000;

export function swatch(index) {
  const dash = DASHES[Math.floor(index / COLOURS) % DASHES.length];
  const line = svg("path", { d: "M0 2H28", "stroke-dasharray": dash.join(" ") || "none" });
  return svg("svg.swatch", { style: { color: `var(--series-${index % COLOURS})` } }, line);
}

/**
 * `read()` gives what to draw: { epochs, curves (an array for each name), baseline, marked, last,
 * hasEnded },
 * where `last` is the epoch at which the axis ends. Call `refresh()` whenever that has changed.
 */
export function curveChart({ title, subtitle, names, read, isLoss, logScale, onScale, signal }) {
  const canvas = h("div.plot", { role: "img", "aria-label": `${title}, by epoch` });
  const toggle = checkbox("Log scale", { checked: logScale, onchange: rescale });
  const reset = h("button.small", { hidden: true, onclick: () => zoomTo(null) }, "Reset zoom");
  const epochReadout = h("span.muted");
  const readouts = names.map(() => h("b"));
  const keys = names.map((name, index) =>
    h(
      "button",
      { "aria-pressed": "true", onclick: () => flip(index) },
      swatch(index),
      name,
      readouts[index],
    ),
  );
  const element = h(
    "section.card.stack.chart",
    h(
      "header.split",
      h("div", h("h2", title), h("p.muted", subtitle)),
      h("div.actions", reset, toggle),
    ),
    canvas,
    h("div.legend", keys, epochReadout),
  );
  let plot, zoom, drawn, isPending;
  let restUntil = 0;

  const colour = (name) => getComputedStyle(element).getPropertyValue(`--${name}`);
  const size = () => ({ width: canvas.clientWidth, height: canvas.clientHeight });
  const isShown = (index) => keys[index].ariaPressed === "true";

  function build() {
    plot?.destroy();
    drawn = read();
    // The ticks are ours. With `space` uPlot would drop an axis that its own steps cannot span.
    const axis = { font: FONT, stroke: colour("muted"), ticks: { show: false }, space: 0 };
    const options = {
      ...size(),
      padding: [20, 26, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { setScale: false }, bind: { dblclick: () => () => zoomTo(null) } },
      scales: {
        x: {
          time: false,
          range: () => zoom ?? [1, Math.max(2, drawn.last ?? drawn.epochs.at(-1) ?? 0)],
        },
        y: {
          distr: logScale ? 3 : 1,
          range: (_, min, max) =>
            valueRange(min, max, zoom ? null : drawn.baseline, { isLoss, logScale }),
        },
      },
      axes: [
        {
          ...axis,
          size: 30,
          grid: { show: false },
          values: (_, ticks) => ticks.map(count),
          splits: (u, _, min, max) => axisTicks(min, max, u.width / 110).filter(Number.isInteger),
        },
        {
          ...axis,
          size: (_, labels) => 20 + 7 * Math.max(4, ...(labels ?? []).map((label) => label.length)),
          grid: { stroke: colour("line"), width: 1 },
          filter: (_, ticks) => ticks,
          values: (_, ticks) => ticks.map(number),
          splits: (_, __, min, max) => (logScale ? logTicks : axisTicks)(min, max, 6),
        },
      ],
      series: [
        {},
        ...names.map((_, index) => ({
          show: isShown(index),
          stroke: colour(`series-${index % COLOURS}`),
          dash: DASHES[Math.floor(index / COLOURS) % DASHES.length],
          spanGaps: true,
          points: { size: 8, show: () => drawn.curves[index].length === 1 },
        })),
      ],
      hooks: {
        draw: [(u) => drawMarks(u, drawn, colour)],
        setCursor: [readOut],
        setSelect: [zoomToSelection],
      },
    };
    plot = new uPlot(options, [], canvas);
    draw();
  }

  function draw() {
    const started = performance.now();
    drawn = read();
    // Wide strokes through thousands of noisy points take a browser many times longer to paint.
    const width = drawn.epochs.length > LONG_CURVE ? 1 / devicePixelRatio : 2;
    for (const series of plot.series) series.width = width;
    plot.batch(() => plot.setData([drawn.epochs, ...drawn.curves]));
    readOut();
    restUntil = performance.now() + 50 + Math.min(10 * (performance.now() - started), 500);
  }

  function refresh() {
    if (isPending) return;
    isPending = true;
    // Resting for a multiple of the last drawing's time leaves most frames to the user.
    const drawNow = () => {
      isPending = false;
      if (plot && !signal.aborted) draw();
    };
    setTimeout(() => requestAnimationFrame(drawNow), restUntil - performance.now());
  }

  /** The values under the pointer, or else each curve's latest. */
  function readOut() {
    const { idx: place } = plot.cursor;
    drawn.curves.forEach((curve, index) => show(readouts[index], number(curve.at(place ?? -1))));
    const epoch = drawn.epochs.at(place ?? -1);
    const emptyText = drawn.hasEnded ? "No epoch was completed" : "Waiting for the first epoch";
    show(epochReadout, epoch ? `Epoch ${count(epoch)}` : emptyText);
  }

  function zoomToSelection({ select: { left, width } }) {
    if (width < 4) return;
    plot.setSelect({ width: 0, height: 0 }, false);
    zoomTo([Math.floor(plot.posToVal(left, "x")), Math.ceil(plot.posToVal(left + width, "x"))]);
  }

  function zoomTo(range) {
    zoom = range;
    reset.hidden = !range;
    draw();
  }

  function flip(index) {
    keys[index].ariaPressed = String(!isShown(index));
    plot.setSeries(index + 1, { show: isShown(index) });
  }

  function rescale(event) {
    logScale = event.target.checked;
    onScale(logScale);
    build();
  }

  const resizes = new ResizeObserver(() => (plot ? plot.setSize(size()) : build()));
  document.fonts.load(FONT).finally(() => signal.aborted || resizes.observe(canvas));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", build, { signal });
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    plot?.destroy();
  });
  return { element, refresh };
}

/** The baseline and the marked epoch, as dashed lines whose words keep clear of each other. */
function drawMarks(plot, { baseline, marked }, colour) {
  const { ctx, bbox } = plot;
  const [right, bottom] = [bbox.left + bbox.width, bbox.top + bbox.height];
  const x = Math.round(plot.valToPos(marked?.epoch ?? NaN, "x", true)) + 0.5;
  const y = Math.round(plot.valToPos(baseline ?? NaN, "y", true)) + 0.5;
  const unit = devicePixelRatio;
  const font = FONT.replace("12", 12 * unit);
  const rule = (path, words, textAlign, wordsX, wordsY) => {
    Object.assign(ctx, { textAlign, lineWidth: unit, strokeStyle: colour("muted") });
    ctx.setLineDash([4 * unit, 4 * unit]);
    ctx.stroke(new Path2D(path));
    Object.assign(ctx, { lineWidth: 5 * unit, strokeStyle: colour("surface") });
    ctx.setLineDash([]);
    ctx.strokeText(words, wordsX, wordsY - 4 * unit); // a halo, for words that lie over a curve
    ctx.fillText(words, wordsX, wordsY - 4 * unit);
  };

  ctx.save();
  Object.assign(ctx, {
    font,
    textBaseline: "bottom",
    lineJoin: "round",
    fillStyle: colour("muted"),
  });
  if (y >= bbox.top && y <= bottom) {
    const end = x > right - 110 * unit ? Math.min(x, right) - 10 * unit : right;
    rule(`M${bbox.left} ${y}H${right}`, `Baseline ${number(baseline)}`, "right", end, y);
  }
  if (x >= bbox.left && x <= right + 1) {
    const side = x > bbox.left + 110 * unit ? "right" : "left";
    rule(`M${x} ${bbox.top}V${bottom}`, marked.words, side, x, bbox.top);
  }
  ctx.restore();
}
