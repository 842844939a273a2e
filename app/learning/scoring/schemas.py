"""The options of a loss request, and the report that it returns."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field

from app.config import get_settings
from app.core.arrays import Float64Array
from app.core.metrics.curves import CalibrationBin, Thresholds
from app.learning.schemas.request import Costs
from app.schemas import FailFastDict, FailFastList, Note, ResponseDict, Schema, document_as
from app.tables.vocabulary import Label

MAX_SAMPLE_WEIGHT = 1e100

# An array is a confusion matrix.
MetricValue = float | Float64Array | list[CalibrationBin] | Thresholds | None
_JsonMetricValue = (
    float | list[list[float]] | list[list[list[float]]] | list[CalibrationBin] | Thresholds | None
)
Reduction = Literal["mean", "sum"]
GroupKey = Label | dict[str, Label | None] | None
ReportMetrics = Annotated[
    dict[str, MetricValue],
    document_as(dict[str, _JsonMetricValue] | None),
    Field(description="An undefined metric is null, and a warning gives the reason."),
]


class ReportOptions(Schema):
    reduction: Reduction = "mean"
    """A weighted mean divides by the sum of the weights."""
    metrics: FailFastList[str] = Field(default_factory=list, max_length=64)
    """For example `accuracy`, `top_3_accuracy`, `precision`, `recall`, `f1`, `roc_auc`, `pr_auc`,
    `rmse`, `r2`, `wape`, `bias`, `cost`, any loss, or the tables `confusion_matrix`, `calibration`
    and `thresholds`."""
    include: FailFastList[Literal["per_sample", "gradient", "group_details"]] = Field(
        default_factory=list
    )
    """Adds each row's loss, or the gradient of `value` with respect to the predictions.
    `group_details` adds each group's baseline and metrics even above 1,000 groups."""
    worst: int = Field(5, ge=0, le=1000)
    """The number of rows to list in `worst`."""
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """A probability above this is a positive prediction. Default: 0.5, or a model's threshold."""
    costs: Costs | None = None
    """For a binary task, adds the metric `thresholds`, which includes the minimum-cost one.
    They also define the metric `cost`. Default for both metrics: a model's own costs."""


class LossOptions(ReportOptions):
    params: FailFastDict[bool | float | FailFastList[float] | None] = Field(default_factory=dict)
    """The loss's parameters, as listed in the loss catalogue."""
    from_logits: bool = False
    """Whether `y_pred` holds logits, the inputs of a sigmoid or softmax. It is never inferred."""
    classes: Annotated[FailFastList[Label], Field(max_length=get_settings().max_columns)] | None = (
        None
    )
    """The label of each column of `y_pred`; for a binary loss, `[negative, positive]`."""
    class_weight: FailFastDict[Annotated[float, Field(ge=0, le=MAX_SAMPLE_WEIGHT)]] = Field(
        default_factory=dict
    )
    """Multiplies the weight of each row of a class. The default for an omitted class is 1."""
    skip_unlabelled: bool = False
    """Skips the rows whose `y_true` is null or blank, and counts them in `pending`."""
    time_zone: str = "UTC"
    """The IANA time zone of date buckets, and of dates that have no UTC offset."""


class BestConstant(ResponseDict):
    """The constant prediction that minimizes the loss, and that loss."""

    value: float
    prediction: Label | list[float]
    """A probability even with `from_logits`. For `zero_one`, a class."""


class WorstRow(ResponseDict):
    index: int
    """Zero-based. In a file, 0 is the first data row."""
    loss: float
    """Unweighted."""
    share: float
    """The row's fraction of the weighted total loss."""
    y_true: Label | list[float]
    y_pred: Label | list[float]
    weight: NotRequired[float | None]


class GroupLoss(ResponseDict):
    group: GroupKey
    n: int
    value: float | None
    """Null if all of the group's weights are 0."""
    share: float
    """The group's fraction of the weighted total loss."""
    baseline: NotRequired[
        Annotated[BestConstant | None, Field(description="The group's own best constant.")]
    ]
    metrics: NotRequired[
        Annotated[dict[str, float | None], Field(description="The requested scalar metrics.")]
    ]


class ReferenceComparison(ResponseDict):
    """A paired comparison with the reference predictions, on the same rows."""

    value: Annotated[float, Field(description="The loss of the reference.")]
    difference: Annotated[
        float, Field(description="The loss minus the reference's loss. Negative is better.")
    ]
    confidence_interval: Annotated[
        list[float] | None,
        Field(
            min_length=2,
            max_length=2,
            description="The 95% interval of `difference`. Null with only one row or cluster.",
        ),
    ]
    p_value: Annotated[
        float, Field(description="Two-sided. Below 0.05 exactly if the interval excludes 0.")
    ]
    verdict: Annotated[
        Literal["better", "worse", "inconclusive"],
        Field(description="`better` if the whole interval is below 0, `worse` if it is above."),
    ]
    cluster_count: NotRequired[
        Annotated[int, Field(description="With `cluster_by`: the clusters of positive weight.")]
    ]


class BaseLossReport(ResponseDict):
    """The keys that `LossReport` and `Evaluation` have in common."""

    loss: str
    value: float
    n: int
    baseline: BestConstant
    worst: Annotated[
        list[WorstRow],
        Field(description="The rows that contribute most to `value`, in descending order."),
    ]
    warnings: list[Note]
    classes: NotRequired[list[Label] | None]
    metrics: NotRequired[ReportMetrics]
    reference: NotRequired[ReferenceComparison]
    groups: NotRequired[
        Annotated[
            list[GroupLoss] | None,
            Field(description="By date bucket, if any, and then by descending `share`."),
        ]
    ]


class PerRowLossReport(BaseLossReport):
    per_sample: NotRequired[Annotated[Float64Array, document_as(list[float | None] | None)]]
    gradient: NotRequired[
        Annotated[Float64Array, document_as(list[float | None] | list[list[float | None]] | None)]
    ]


class LossReport(PerRowLossReport):
    """Indices and per-row arrays refer to the input rows. A skipped row's entry is null."""

    pending: NotRequired[
        Annotated[int, Field(description="With `skip_unlabelled`: the rows without a label.")]
    ]
