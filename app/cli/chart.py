"""Renders a job's loss curve for a terminal, in Braille characters."""

import math
from itertools import pairwise
from typing import NamedTuple

from plotille import Canvas  # type: ignore[import-untyped]
from rich.text import Text

from app.cli.output import JsonObject, stdout_console


class _SeriesStyle(NamedTuple):
    label: str
    color: str


_SERIES_STYLES = {
    "loss": _SeriesStyle("training", "cyan"),
    "val_loss": _SeriesStyle("validation", "yellow"),
}
_CANVAS_HEIGHT = 10
_MIN_CANVAS_WIDTH = 20
_MAX_CHART_WIDTH = 90
_LABEL_WIDTH = 11
_MAX_COORDINATE = 0.999  # Canvas coordinates lie in [0, 1): a point at 1 is not drawn.


def render_curve(curve: JsonObject) -> Text:
    """Return the chart, or empty text if the curve is constant or has fewer than two epochs.

    The y axis is logarithmic if the losses are positive and span more than a factor of 10.
    """
    epochs = curve["epoch"]
    series_names = [name for name in _SERIES_STYLES if curve.get(name)]
    losses = [loss for name in series_names for loss in curve[name] if loss is not None]
    if len(epochs) < 2 or min(losses) == max(losses):
        return Text()
    min_loss, max_loss = min(losses), max(losses)
    is_log_scale = min_loss > 0 and max_loss > 10 * min_loss
    scale = math.log if is_log_scale else float
    width = max(_MIN_CANVAS_WIDTH, min(stdout_console.width, _MAX_CHART_WIDTH) - _LABEL_WIDTH - 3)

    canvas = Canvas(width, _CANVAS_HEIGHT)
    for name in series_names:
        points = [
            (
                _to_coordinate(epoch, epochs[0], epochs[-1]),
                _to_coordinate(scale(loss), scale(min_loss), scale(max_loss)),
            )
            for epoch, loss in zip(epochs, curve[name], strict=True)
            if loss is not None
        ]
        for start, end in pairwise(points):
            canvas.line(*start, *end, color=_SERIES_STYLES[name].color)

    chart = _render_y_axis(canvas, min_loss, max_loss)
    chart.append(_format_x_axis(epochs[0], epochs[-1], width), "dim")
    chart.append(" " * _LABEL_WIDTH)
    for name in series_names:
        chart.append(f"  ━ {_SERIES_STYLES[name].label}", _SERIES_STYLES[name].color)
    if is_log_scale:
        chart.append("  (log scale)", "dim")
    return chart


def _to_coordinate(value: float, minimum: float, maximum: float) -> float:
    return _MAX_COORDINATE * (value - minimum) / (maximum - minimum)


def _render_y_axis(canvas: Canvas, min_loss: float, max_loss: float) -> Text:
    """Return the lines of `canvas`, each prefixed with its segment of the y axis."""
    labels = [""] * _CANVAS_HEIGHT
    labels[0], labels[-1] = f"{max_loss:.5g}", f"{min_loss:.5g}"
    text = Text()
    for label, line in zip(labels, canvas.plot().splitlines(), strict=True):
        text.append(f"{label:>{_LABEL_WIDTH}} │", "dim")
        text.append(Text.from_ansi(line))
        text.append("\n")
    return text


def _format_x_axis(first_epoch: int, last_epoch: int, width: int) -> str:
    margin = " " * _LABEL_WIDTH
    left_label = f"epoch {first_epoch}"
    right_label = str(last_epoch).rjust(width - len(left_label))
    return f"{margin} └{'─' * width}\n{margin}  {left_label}{right_label}\n"
