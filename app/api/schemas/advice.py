"""The query and the response of the advice route."""

from app.core.compatibility import LabelFormat, Pair
from app.core.losses import Output, Task
from app.schemas import Schema


class AdviceQuery(Schema):
    task: Task
    labels: LabelFormat | None = None
    """The label format: `numbers` or `counts` for regression; `integer`, `text`, `one_hot` or
    `soft` for classification."""
    outliers: bool = False
    """Whether the targets have outliers."""


class Advice(Schema):
    output_activation: Output
    loss: str
    metric: str
    reason: str
    pairs: list[Pair]
    """All pairs of output activation and loss that a job of this task accepts."""
    metrics: list[str]
    """All metrics that apply to this task."""
    optimizers: list[str]
    activations: list[str]
    """The activations of hidden layers."""
    schedules: list[str]
