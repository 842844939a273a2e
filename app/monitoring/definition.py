"""The stored definition of a monitor."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from app.config import get_settings
from app.core.losses import Objective
from app.learning.schemas.request import Costs
from app.learning.scoring import LossOptions
from app.learning.scoring.labels import index_classes
from app.learning.scoring.schemas import MAX_SAMPLE_WEIGHT
from app.learning.scoring.zero_one import ZERO_ONE, ZeroOneObjective
from app.monitoring.settings import AlertSettings, FeedSettings
from app.schemas import FailFastDict, FailFastList, Schema
from app.tables.formats import DateOrder
from app.tables.vocabulary import Label, format_label

MAX_SEGMENT_COUNT = 100

_IGNORED_CLASS_INDEX = -1
_MAX_OUTPUT_COUNT = get_settings().max_classes


class ScoringDefinition(Schema):
    """The fields that determine which rows are valid, and the values of a point."""

    loss: str
    """The name or an alias of a loss."""
    metrics: FailFastList[str] = Field(default_factory=list, max_length=64)
    """The metrics of each point. Any metric of the loss route is allowed."""
    params: FailFastDict[bool | float | FailFastList[float] | None] = Field(default_factory=dict)
    """The parameters of the loss."""
    from_logits: bool = False
    """Whether `y_pred` holds logits instead of probabilities."""
    classes: (
        Annotated[FailFastList[Label], Field(min_length=2, max_length=_MAX_OUTPUT_COUNT)] | None
    ) = None
    """`[negative, positive]`, or the class of each value of `y_pred`. Required for text labels."""
    class_weight: FailFastDict[Annotated[float, Field(ge=0, le=MAX_SAMPLE_WEIGHT)]] = Field(
        default_factory=dict
    )
    """A factor for the weights of each class's rows. Default: 1."""
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """The probability above which the metrics count a prediction as positive. Default: 0.5."""
    costs: Costs | None = None
    """The costs of a binary classifier's errors. They add the metric `thresholds`."""
    outputs: Annotated[int, Field(ge=1, le=_MAX_OUTPUT_COUNT)] | None = None
    """The number of values in one `y_pred`. Default: that of the classes or quantiles, or 1."""

    @cached_property
    def objective(self) -> Objective:
        return ZeroOneObjective() if self.has_hard_labels else Objective(self.loss, self.params)

    @property
    def has_hard_labels(self) -> bool:
        """Whether `y_pred` is a class. It is then stored as a class index, as `y_true` is."""
        return self.loss == ZERO_ONE.name

    @cached_property
    def output_count(self) -> int:
        if self.outputs:
            return self.outputs
        if self.classes and self.objective.loss.labels != "binary" and not self.has_hard_labels:
            return len(self.classes)
        return len(self.objective.quantiles) or 1

    @cached_property
    def label_count(self) -> int:
        """The number of values in one `y_true`."""
        label_format = self.objective.loss.labels
        has_class_index = label_format == "indices" or (label_format == "vectors" and self.classes)
        return 1 if has_class_index or self.objective.quantiles else self.output_count

    @cached_property
    def class_indices(self) -> dict[str, int]:
        """The stored value of each class label. Empty if labels are stored as they are sent."""
        if self.classes is None or self.label_count > 1:
            return {}
        class_indices = index_classes(self.classes)
        if isinstance(ignored_class := self.params.get("ignore_class"), float):
            class_indices[format_label(ignored_class)] = _IGNORED_CLASS_INDEX
        return class_indices

    @cached_property
    def loss_options(self) -> LossOptions:
        """The options of an equivalent loss request."""
        return LossOptions(**self.dump_scoring_fields(exclude={"loss", "outputs"}))

    @cached_property
    def indexed_loss_options(self) -> LossOptions:
        """`loss_options` for stored labels, in which an index replaces each class."""
        if not self.class_indices or self.classes is None:
            return self.loss_options
        indices = index_classes(self.classes)
        class_weight = {
            str(indices[format_label(label)]): weight for label, weight in self.class_weight.items()
        }
        params = dict(self.params)
        if params.get("ignore_class") is not None:
            params["ignore_class"] = float(_IGNORED_CLASS_INDEX)
        classes = list(indices.values()) if self.has_hard_labels else None
        changes = {"classes": classes, "class_weight": class_weight, "params": params}
        return self.loss_options.model_copy(update=changes)

    def dump_scoring_fields(self, exclude: set[str] | None = None) -> dict[str, Any]:
        """Return the fields of this class, without those that a subclass adds."""
        names = set(ScoringDefinition.model_fields)
        return self.model_dump(mode="json", include=names, exclude=exclude)


class MonitorDefinition(ScoringDefinition):
    time_zone: str = "UTC"
    """The IANA time zone of times without a UTC offset, and the default of the history."""
    date_order: DateOrder | None = None
    """The order of dates such as `03/04/2026`. Without it, an ambiguous date is rejected."""
    segments: Annotated[FailFastList[str], Field(max_length=MAX_SEGMENT_COUNT)] | None = None
    """The columns that are stored for `group_by`. Default: all other columns of a prediction."""
    retention_days: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """Rows whose `time` is older than this are deleted. Default: no row is ever deleted."""
    alerts: AlertSettings = AlertSettings()
    """When a period counts as worse. The defaults need no setup."""
    feed: FeedSettings | None = None
    """Stores the predictions of an alias. Only the columns in `segments` are then stored."""
