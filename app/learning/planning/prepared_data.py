"""Prepares a job's data: fits the target, splits the rows and fits the features."""

import secrets
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.core.arrays import Int64Array, NetworkInputs
from app.core.compatibility import find_trainable_loss
from app.core.engine.config import Fold, TrainingData
from app.exceptions import InvalidInputError
from app.learning.model.fingerprints import RowHashes
from app.learning.model.labels import Labels, compute_balanced_class_weights, read_labels
from app.learning.planning import defaults, holdout
from app.learning.planning.job_inputs import JobInputs
from app.learning.schemas.request import JobRequest, Validation
from app.schemas import Note
from app.tables.features import FeatureMode, FeatureTransformer, fit_features
from app.tables.features.blocks import concatenate_sparse_rows
from app.tables.splits import Split
from app.tables.table import Table, get_table_bytes, sample_rows
from app.tables.target import Target
from app.tables.target_fitting import fit_target
from app.tables.vocabulary import Label

_OUTLIER_SAMPLE_ROWS = 100_000
_MAX_OUTLIER_FRACTION = 0.1


@dataclass(frozen=True)
class DataChoices:
    """The resolved values of the spec's fields that determine the prepared data."""

    target: str | list[str] | None
    positive_class: Label | None
    class_weight: dict[str, float] | None
    feature_mode: FeatureMode
    bin_count: int | None
    seed: int
    validation: Validation | None


@dataclass(frozen=True)
class PreparedData:
    """Row indices refer to the training table followed by the validation table, if there is one."""

    job_inputs: JobInputs
    target: Target
    labels: Labels
    splits: list[Split]
    features: FeatureTransformer
    choices: DataChoices
    warnings: list[Note]
    inherited_row_hashes: RowHashes

    @property
    def training_rows(self) -> Int64Array:
        """The indices of the rows that any member trains on."""
        return holdout.get_training_rows(self.splits)

    @property
    def validation_rows(self) -> Int64Array:
        """The indices of the rows that any member holds out."""
        return holdout.get_validation_rows(self.splits)

    @cached_property
    def data_bytes(self) -> int:
        """The peak memory of the tables and of `build_training_data`."""
        tables, features = self.job_inputs.tables, self.features
        input_bytes = sum(map(features.estimate_transform_bytes, tables))
        block_bytes = max(map(features.estimate_block_bytes, tables))
        # Appending a validation table's inputs copies all inputs.
        return sum(map(get_table_bytes, tables)) + len(tables) * input_bytes + block_bytes

    def count_outliers(self) -> int:
        """Estimate the number of training rows whose target is far from the median.

        Returns 0 unless they are at most 10% of the rows and dominate the squared error.
        """
        if self.target.task != "regression":
            return 0
        rows = self.training_rows
        y = self.labels.y[sample_rows(rows, _OUTLIER_SAMPLE_ROWS), 0]
        deviations = np.abs(y - np.median(y))
        cutoff = 5 * np.quantile(deviations, 0.75)
        if cutoff == 0:
            return 0
        is_outlier = deviations > cutoff
        outlier_fraction = float(is_outlier.mean())
        squared_errors = np.square(deviations)
        is_dominant = squared_errors[is_outlier].sum() > squared_errors[~is_outlier].sum()
        if is_dominant and outlier_fraction <= _MAX_OUTLIER_FRACTION:
            return round(outlier_fraction * len(rows))
        return 0

    def build_training_data(self, member_count: int) -> TrainingData:
        """Transform all rows, and assign the splits to the members in round-robin order."""
        inputs, _ = self.features.transform(self.job_inputs.table)
        if self.job_inputs.validation_table is not None:
            validation_inputs, _ = self.features.transform(self.job_inputs.validation_table)
            inputs = _concatenate_inputs(inputs, validation_inputs)
        folds = [Fold(*self.splits[index % len(self.splits)]) for index in range(member_count)]
        return TrainingData(inputs, self.labels.y, self.labels.weights, folds)


def prepare_data(
    request: JobRequest,
    job_inputs: JobInputs,
    features: FeatureTransformer | None = None,
    redacts_labels: bool = True,
) -> PreparedData:
    """Prepare the data of a request, after `inherit_request`, or of a spec.

    `features`, such as those of a checkpoint, are used instead of fitting new ones.
    `redacts_labels` is as for `fit_features`.
    """
    table, start_model = job_inputs.table, job_inputs.start_model
    target, warnings = (start_model.target, []) if start_model else find_target(request, table)
    class_weight = request.class_weight
    if class_weight == "balanced":
        class_weight = compute_balanced_class_weights(table, target)
        request = request.model_copy(update={"class_weight": class_weight})
    labels = read_labels(table, target, request)
    usable_rows = _require_usable_rows(labels, "dataset")
    seed = secrets.randbelow(2**31) if request.seed is None else request.seed
    validation = holdout.choose_validation(request, table, target, labels, usable_rows)

    inherited_row_hashes = np.zeros(0, np.uint32)
    if job_inputs.validation_table is not None:
        validation_labels = read_labels(job_inputs.validation_table, target, request)
        validation_rows = len(table) + _require_usable_rows(validation_labels, "validation.dataset")
        splits = [(usable_rows, validation_rows)]
        labels = _concatenate_labels(labels, validation_labels)
        if start_model:
            inherited_row_hashes = start_model.row_hashes.merge()
    elif start_model:
        result = holdout.create_warm_start_splits(validation, table, labels, seed, start_model)
        splits, inherited_row_hashes = result.splits, result.inherited_row_hashes
        warnings += result.warnings
    else:
        splits = holdout.create_splits(validation, table, labels, seed)

    feature_mode = _choose_feature_mode(request)
    bin_count = request.bins
    if bin_count is None:
        bin_count = defaults.choose_bin_count(len(table), len(table.columns))
    if start_model:
        features = start_model.features
    elif features is None:
        training_rows = holdout.get_training_rows(splits)
        excluded_columns = _list_excluded_columns(request, target, validation)
        features, feature_warnings = fit_features(
            table, training_rows, feature_mode, excluded_columns, bin_count, redacts_labels
        )
        warnings += feature_warnings
    if start_model or not redacts_labels:
        features = features.hash_email_labels()

    choices = DataChoices(
        target=_get_target_field(request, table, target),
        positive_class=target.classes[1] if target.classes and target.task == "binary" else None,
        class_weight=class_weight,
        feature_mode=feature_mode,
        bin_count=bin_count if feature_mode == "auto" else None,
        seed=seed,
        validation=validation,
    )
    return PreparedData(
        job_inputs, target, labels, splits, features, choices, warnings, inherited_row_hashes
    )


def find_target(request: JobRequest, table: Table) -> tuple[Target, list[Note]]:
    """Fit the target encoding. A specified loss or output activation may imply the task."""
    loss = find_trainable_loss(request.loss.name) if request.loss else None
    output_activations = {
        request.model.output_activation if request.model else None,
        loss.output if loss else None,
    }
    has_sigmoid, has_softmax = "sigmoid" in output_activations, "softmax" in output_activations
    is_classifier = has_sigmoid or has_softmax or (loss is not None and loss.labels == "binary")
    task = request.task
    if task is None and has_softmax and not has_sigmoid:
        task = "multiclass"  # a softmax has one unit per class, even with two classes
    column_names = [request.target] if isinstance(request.target, str) else request.target
    return fit_target(table, column_names, task, is_classifier, request.positive_class)


def collect_feature_warnings(features: FeatureTransformer, table: Table) -> list[Note]:
    """Return the warnings of transforming `table`, such as those for unseen categories.

    Raises if a row cannot be transformed.
    """
    warnings: list[Note] = []
    for _ in features.transform_blocks(table, warnings):
        pass
    return warnings


def _require_usable_rows(labels: Labels, field: str) -> Int64Array:
    rows = labels.get_usable_rows()
    if len(rows) == 0:
        raise InvalidInputError(
            "invalid_target",
            f"No row of `{field}` has both a target and a positive weight. Add such rows.",
        )
    return rows


def _choose_feature_mode(request: JobRequest) -> FeatureMode:
    # Specified initial weights assume untransformed inputs.
    has_initial_weights = request.model is not None and request.model.initial_weights is not None
    mode = request.features or ("raw" if has_initial_weights else "auto")
    if request.bins is not None and mode != "auto":
        raise InvalidInputError(
            "conflicting_fields",
            f"`bins` requires `features` to be 'auto', but it is '{mode}'. Omit `bins`.",
        )
    return mode


def _get_target_field(request: JobRequest, table: Table, target: Target) -> str | list[str] | None:
    """Return the spec's `target`, which stays None if the target is the inline array `y`."""
    if table.y is not None and not request.target:
        return None
    return target.columns[0] if len(target.columns) == 1 else target.columns


def _list_excluded_columns(
    request: JobRequest, target: Target, validation: Validation | None
) -> list[str]:
    # Validation groups never occur in training, so the group column could only cause overfitting.
    group_column = validation.column if validation and validation.by == "group" else None
    names = [*target.columns, *request.ignore, request.sample_weight, group_column]
    return [name for name in names if name is not None]


def _concatenate_labels(first: Labels, second: Labels) -> Labels:
    y = np.concatenate([first.y, second.y])
    if first.weights is None or second.weights is None:
        return Labels(y, None)
    return Labels(y, np.concatenate([first.weights, second.weights]))


def _concatenate_inputs(first: NetworkInputs, second: NetworkInputs) -> NetworkInputs:
    matrices = [inputs.sparse for inputs in (first, second) if inputs.sparse]
    sparse = concatenate_sparse_rows(matrices) if matrices else None
    return NetworkInputs(np.concatenate([first.dense, second.dense]), first.bin_counts, sparse)
