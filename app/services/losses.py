"""Looks up losses and scores predictions."""

from app.core.losses import LOSSES, Loss, find_loss
from app.core.metrics.registry import reject_metric_as_loss
from app.exceptions import InvalidInputError, NotFoundError
from app.learning.scoring import LossInputs, LossOptions, LossReport, score_predictions
from app.learning.scoring.date_groups import bucket_named_arrays
from app.learning.scoring.zero_one import ZERO_ONE
from app.services.loss_files import LossFileOptions, read_loss_inputs, select_loss_inputs
from app.services.table_sources import TableFile
from app.store.repositories.datasets import DatasetRepository


def list_losses() -> list[Loss]:
    return [*LOSSES.values(), ZERO_ONE]


def get_loss(name: str) -> Loss:
    """Return the loss with this name or alias.

    Raises InvalidInputError if `name` is a metric, and NotFoundError if it is unknown.
    """
    if name.lower() in (ZERO_ONE.name, *ZERO_ONE.aliases):
        return ZERO_ONE
    reject_metric_as_loss(name)
    try:
        return find_loss(name)
    except InvalidInputError as error:
        raise NotFoundError(error.code, error.detail) from None


def score_inputs(loss: Loss, inputs: LossInputs, options: LossOptions) -> LossReport:
    """Score the arrays of a JSON request."""
    inputs.group_by = bucket_named_arrays(inputs.group_by, options.time_zone)
    inputs.cluster_by = bucket_named_arrays(inputs.cluster_by, options.time_zone)
    return score_predictions(loss.name, inputs, options)


def score_file(loss: Loss, table_file: TableFile, options: LossFileOptions) -> LossReport:
    """Score the columns that `options` selects. The other columns are freed before scoring."""
    inputs = read_loss_inputs(table_file, options, takes_labels=loss is ZERO_ONE)
    return score_predictions(loss.name, inputs, options)


class DatasetLossService:
    """All methods block."""

    def __init__(self, datasets: DatasetRepository) -> None:
        self._datasets = datasets

    def score_dataset(self, loss: Loss, dataset_id: str, options: LossFileOptions) -> LossReport:
        table = self._datasets.load_table(dataset_id)
        inputs = select_loss_inputs(table, options, takes_labels=loss is ZERO_ONE)
        return score_predictions(loss.name, inputs, options)
