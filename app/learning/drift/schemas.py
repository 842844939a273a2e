"""The options and the response of a drift request."""

from typing import Literal

from pydantic import Field

from app.learning.model.drift_profile import Measure, PredictionReference
from app.schemas import Note, Schema, omit_if_none
from app.tables.formats import ColumnType
from app.tables.vocabulary import Label


class DriftOptions(Schema):
    pass


class DriftRate(Schema):
    reference: float = Field(description="The fraction of the reference rows.")
    current: float = Field(description="The fraction of the rows in the request.")


class DriftBin(DriftRate):
    label: str
    """An interval, a label or a range of labels, for display."""
    kind: Literal["values", "unseen", "missing"]
    """Whether the bin counts known values, unseen labels or missing values."""


class DriftVerdict(Schema):
    psi: float = Field(description="The population stability index; 0 for equal distributions.")
    p_value: float = Field(description="Adjusted for all the tests of the request.")
    drifted: bool = Field(description="Whether `p_value` is below 0.01 and `psi` at least 0.1.")


class DriftDistribution(DriftVerdict):
    measure: Measure
    """The quantity that is binned."""
    output: str | None = omit_if_none()
    """The target, the class or the quantile that is predicted."""
    bins: list[DriftBin]
    """The bins that have a row in either sample, in order."""


class ColumnDrift(DriftVerdict):
    column: str
    """The column's name in the training table."""
    type: ColumnType
    """The column's type in the training table."""
    importance: float
    """The fraction of the variance of the predictions that depends on this column."""
    impact: float
    """`importance` times the total variation distance, or 0 if the shift is not significant."""
    missing_rate: DriftRate
    """The rows without a value."""
    unseen_rate: DriftRate | None = omit_if_none()
    """The rows with a label that no training row had. `reference` is the expected rate."""
    unseen_labels: list[Label] | None = omit_if_none()
    """The most frequent of those labels in the request, up to 10."""
    distributions: list[DriftDistribution]
    """The first has the column's `psi`, `p_value` and `drifted`."""


class PredictionDrift(DriftVerdict):
    reference: PredictionReference
    """The rows of the model's job whose predictions are the reference."""
    distributions: list[DriftDistribution]
    """The first has the prediction's `psi`, `p_value` and `drifted`."""


class DriftReport(Schema):
    model_id: str
    """The model that was used, which an alias resolves to."""
    rows: int
    """The number of rows in the request."""
    reference_rows: int
    """The number of rows that the model's job used from its dataset."""
    drifted: bool
    """Whether any column or the prediction drifted."""
    columns: list[ColumnDrift]
    """The model's input columns, in descending order of `impact`."""
    prediction: PredictionDrift
    """The drift of the model's predictions."""
    warnings: list[Note]
    """Problems in reading the rows, and limits of this comparison."""
