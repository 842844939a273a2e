"""Validates predictions and builds loss reports, for loss requests and model evaluations."""

from app.learning.scoring.comparison import ReferenceInputs, compare_predictions
from app.learning.scoring.inputs import LossInputs
from app.learning.scoring.labels import EncodedLabels
from app.learning.scoring.report import build_loss_report
from app.learning.scoring.request import score_predictions
from app.learning.scoring.row_mapping import RowMapping
from app.learning.scoring.schemas import LossOptions, LossReport, ReferenceComparison, ReportOptions

__all__ = [
    "EncodedLabels",
    "LossInputs",
    "LossOptions",
    "LossReport",
    "ReferenceComparison",
    "ReferenceInputs",
    "ReportOptions",
    "RowMapping",
    "build_loss_report",
    "compare_predictions",
    "score_predictions",
]
