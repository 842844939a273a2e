"""Computes and bins predictions in the same way for the reference rows and for new rows."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from app.core.arrays import Float64Array, Int64Array, NetworkInputs
from app.learning.drift import binning
from app.learning.drift.columns import choose_sample_size
from app.learning.evaluation.evaluation_set import Partition, partition_by_fold
from app.learning.model.drift_profile import Histogram
from app.learning.model.model import Model
from app.request_context import reserve_memory
from app.tables.features import FeatureTransformer
from app.tables.formats import SECONDS_PER_DAY
from app.tables.table import Column, Table, sample_rows

_MAX_PREDICTED_ROWS = 3000
_BINNING_BYTES_PER_ROW = 64
_BYTES_PER_SAMPLE_CELL = 24
_BYTES_PER_HISTOGRAM = 2**14  # with its part of the response
# Uniformly distributed dates lie within this many robust standard deviations of their median.
_DATE_HALF_RANGE = 1.35


def choose_prediction_sample_size(model: Model) -> int:
    cells_per_row = len(model.features.required_columns) + model.network.layer_sizes[-1]
    return min(choose_sample_size(cells_per_row), _MAX_PREDICTED_ROWS)


def reserve_drift_memory(model: Model, table: Table) -> None:
    """Reserve the memory to bin the columns of `table`, one at a time, and to predict a sample."""
    cells_per_row = len(model.features.required_columns) + model.network.layer_sizes[-1]
    sample_cells = cells_per_row * min(len(table), choose_prediction_sample_size(model))
    reserve_memory(
        _BINNING_BYTES_PER_ROW * len(table)
        + _BYTES_PER_SAMPLE_CELL * sample_cells
        + _BYTES_PER_HISTOGRAM * cells_per_row
        + model.features.estimate_block_bytes(table)
    )


def partition_rows(model: Model, rows: Int64Array) -> list[Partition]:
    """Assign a sample of `rows` to the folds, whose members vary more than the whole ensemble."""
    rows = sample_rows(rows, choose_prediction_sample_size(model))
    fold_count = (model.spec.validation and model.spec.validation.folds) or 1
    splits = [(rows[:0], rows[index::fold_count]) for index in range(fold_count)]
    return partition_by_fold(model, splits)


def take_with_training_dates(
    features: FeatureTransformer, columns: dict[str, Column], rows: Int64Array
) -> Table:
    """Return `rows` of `columns`, with each date replaced by a random one of the training period.

    Otherwise the trend and the season would shift the predictions for every later batch.
    """
    sample = {name: column.take(rows) for name, column in columns.items()}
    offsets = np.random.default_rng(0).uniform(-_DATE_HALF_RANGE, _DATE_HALF_RANGE, len(rows))
    numeric_features = features.numeric_features
    timed_names = {feature.column for feature in numeric_features if feature.date_part == "hour"}
    for feature in numeric_features:
        column = sample[feature.column]
        if column.type == "date" and feature.date_part is None:
            seconds = feature.center + feature.scale * offsets
            if feature.column not in timed_names:
                seconds -= seconds % SECONDS_PER_DAY
            values = np.where(column.missing_mask, np.nan, seconds)
            sample[feature.column] = replace(column, values=values)
    return Table(sample)


def predict_partitions(
    partitions: list[Partition], columns: dict[str, Column], thread_count: int
) -> Float64Array:
    """Return [rows, outputs]: regression values or probabilities."""
    model = partitions[0].model
    rows = np.concatenate([partition.row_indices for partition in partitions])
    table = take_with_training_dates(model.features, columns, rows)
    fold_stops = np.cumsum([len(partition.row_indices) for partition in partitions])
    outputs, block_start = [], 0
    # All folds are encoded together, because each call of the encoder has a fixed cost.
    for inputs in model.features.transform_blocks(table, []):
        stops = np.clip(fold_stops - block_start, 0, len(inputs)).tolist()
        for partition, (start, stop) in zip(partitions, pairwise([0, *stops]), strict=True):
            if start < stop:
                fold_inputs = _slice_inputs(inputs, start, stop)
                outputs.append(partition.model.compute_outputs(fold_inputs, thread_count))
        block_start += len(inputs)
    return model.objective.to_probabilities(np.concatenate(outputs))


def fit_prediction_histograms(model: Model, predictions: Float64Array) -> list[Histogram]:
    if model.target.task != "multiclass":
        return [binning.fit_histogram("value", values) for values in predictions.T]
    return [
        binning.fit_label_histogram("class", _count_classes(predictions)),
        binning.fit_histogram("confidence", predictions.max(axis=1)),
    ]


def count_predictions(histograms: list[Histogram], predictions: Float64Array) -> list[Int64Array]:
    """Return the counts of `predictions` in the bins of each of `histograms`."""
    if histograms[0].measure == "class":
        return [
            binning.group_label_counts(_count_classes(predictions), histograms[0].edges),
            binning.count_values(predictions.max(axis=1), histograms[1].edges),
        ]
    return [
        binning.count_values(values, histogram.edges)
        for histogram, values in zip(histograms, predictions.T, strict=True)
    ]


def _count_classes(probabilities: Float64Array) -> Int64Array:
    return np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1] + 2)


def _slice_inputs(inputs: NetworkInputs, start: int, stop: int) -> NetworkInputs:
    sparse = inputs.sparse and replace(inputs.sparse, indptr=inputs.sparse.indptr[start : stop + 1])
    return replace(inputs, dense=inputs.dense[start:stop], sparse=sparse)
