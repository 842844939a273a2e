"""The live display of a running job or comparison."""

from collections import defaultdict

from rich.console import Group
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from app.cli.chart import render_curve
from app.cli.client import StreamEvent
from app.cli.output import JsonObject, format_value

_MAX_CURVE_POINTS = 400


class ProgressDisplay:
    """A Rich renderable with one progress bar per job and, for a single job, its loss curve."""

    def __init__(self) -> None:
        self._curve: JsonObject = {"epoch": []}
        self._progress = Progress(BarColumn(20), TextColumn("{task.description}", markup=False))
        # Both are keyed by job id. Only a comparison's events have one; a single job's key is None.
        self._task_ids: dict[str | None, TaskID] = defaultdict(self._add_task)
        self._loss_labels: dict[str | None, str] = defaultdict(str)

    def handle_event(self, event: StreamEvent) -> None:
        data = event.data
        job_id = data.get("job_id")
        task_id = self._task_ids[job_id]
        loss_label = self._loss_labels[job_id]
        if event.name == "curve":
            series_name = "val_loss" if data.get("val_loss") else "loss"
            self._loss_labels[job_id] = f", {series_name} {format_value(data[series_name][-1])}"
            if job_id is None:
                self._extend_curve(data)
        elif event.name == "progress" and data.get("queue_position"):
            self._progress.update(task_id, description=f"queued, position {data['queue_position']}")
        elif event.name == "progress":
            description = f"epoch {data['epoch']} of {data['epochs']}{loss_label}"
            if data["seconds_left"] is not None:
                description += f", {data['seconds_left']:.0f} s left"
            self._progress.update(task_id, completed=data["fraction"], description=description)
        elif data["status"] != "queued":
            self._progress.update(task_id, description=f"{data['status']}{loss_label}")

    def __rich__(self) -> Group:
        return Group(render_curve(self._curve), self._progress)

    def _add_task(self) -> TaskID:
        return self._progress.add_task("queued", total=1)

    def _extend_curve(self, new_points: JsonObject) -> None:
        """Append `new_points`, then downsample uniformly, which bounds the rendering time."""
        names = new_points.keys() & {"epoch", "loss", "val_loss"}
        curve = {name: self._curve.get(name, []) + new_points[name] for name in names}
        # With a power of two, each stride retains a subset of the previous stride's epochs.
        stride = 2 ** (curve["epoch"][-1] // _MAX_CURVE_POINTS).bit_length()
        indices = [index for index, epoch in enumerate(curve["epoch"]) if (epoch - 1) % stride == 0]
        for name, values in curve.items():
            curve[name] = [values[index] for index in indices]
        self._curve = curve
