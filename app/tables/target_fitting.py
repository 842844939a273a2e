"""Infers the task and the classes of a target from its values."""

import re
from typing import Any, NamedTuple

import numpy as np

from app.config import get_settings
from app.core.losses.definitions import Task
from app.exceptions import InvalidInputError, LimitExceededError
from app.formatting import format_count, format_values
from app.schemas import Note
from app.tables.table import Column, Table
from app.tables.target import Target, build_class_vocabulary
from app.tables.target_columns import build_target_matrix, select_target_columns, split_tags
from app.tables.vocabulary import Label, normalize_label

# A regression target with at most this many distinct integers may be class ids, and gets a warning.
_MAX_CLASS_ID_COUNT = 20
_SAMPLE_ROW_COUNT = 1000
_NEGATION_PATTERN = re.compile(r"^(no|not|none?)([ _-]|$)")


class _InferredTask(NamedTuple):
    task: Task
    classes: list[Any]
    warning: Note | None = None


def fit_target(
    table: Table,
    column_names: list[str] | None,
    task: Task | None = None,
    is_classifier: bool = False,
    positive_class: Label | None = None,
) -> tuple[Target, list[Note]]:
    """Return the target in `column_names`, or by default in `table.y`, and its warnings.

    `task` is inferred if it is None. `is_classifier` rules out regression in that inference, for a
    request that specifies a classification loss or output activation.
    """
    columns = select_target_columns(table, column_names or None)
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        raise InvalidInputError(
            "invalid_target", f"`target` has a duplicate column: {format_values(names)}."
        )
    warnings = []
    if len(columns) == 1:
        task, classes, warning = _infer_single_column_task(columns[0], task, is_classifier)
        if warning:
            warnings.append(warning)
    else:
        task = task or _infer_multi_column_task(columns, is_classifier)
        has_unnamed_classes = task != "multilabel" and table.y is not None
        classes = list(range(len(names))) if has_unnamed_classes else names
    if task == "binary":
        classes = _order_binary_classes(columns[0], classes, positive_class)
    elif positive_class is not None:
        raise InvalidInputError(
            "invalid_target",
            f"`positive_class` applies only to a binary task, but the task is {task}. Remove it.",
        )
    target = Target(columns=names, task=task, classes=None if task == "regression" else classes)
    return target, warnings + _check_unlabelled_rows(target, table)


def _check_unlabelled_rows(target: Target, table: Table) -> list[Note]:
    unlabelled_count = len(table) - len(target.get_labelled_rows(table))
    names = format_values(target.columns)
    if unlabelled_count == len(table):
        raise InvalidInputError(
            "invalid_target", f"No row has a value in {names}. Set another `target`."
        )
    if not unlabelled_count:
        return []
    detail = f"Excluded {format_count(unlabelled_count, 'row')} with a missing value in {names}."
    return [Note(code="rows_without_target", detail=detail)]


def _infer_single_column_task(
    column: Column, task: Task | None, is_classifier: bool
) -> _InferredTask:
    if column.is_temporal:
        unit = "days" if column.type == "date" else "minutes"
        raise InvalidInputError(
            "invalid_target",
            f"Target {format_values([column.name])} contains {column.type}s. Predict a number "
            f"instead, such as the {unit} until that {column.type}.",
        )
    if task == "regression":
        return _InferredTask(task, [])
    may_be_regression = task is None and not is_classifier and column.labels is None
    if may_be_regression:
        # Avoids factorizing a continuous column. NaN counts as one of the distinct values.
        distinct_count = len(np.unique(column.values[:_SAMPLE_ROW_COUNT]))
        if distinct_count > _MAX_CLASS_ID_COUNT + 1:
            return _InferredTask("regression", [])
    _, classes = column.factorize()
    if may_be_regression and len(classes) != 2:
        return _InferredTask("regression", [], _check_for_class_ids(column, classes))
    if task == "multilabel":
        classes = _find_multilabel_classes(column, classes)
    else:
        _check_classes(column, classes)
    _check_class_limit(column, len(classes))
    return _InferredTask(task or ("binary" if len(classes) == 2 else "multiclass"), classes)


def _check_for_class_ids(column: Column, distinct_values: list[Any]) -> Note | None:
    if not 2 < len(distinct_values) <= _MAX_CLASS_ID_COUNT:
        return None
    if not isinstance(distinct_values[0], int):
        return None
    detail = (
        f"Target {format_values([column.name])} has only {len(distinct_values)} distinct integers, "
        "and the task defaults to regression. If they are classes, set `task` to 'multiclass'."
    )
    return Note(code="few_target_values", detail=detail)


def _find_multilabel_classes(column: Column, labels: list[Any]) -> list[str]:
    if column.labels is None or column.type == "boolean":
        return [column.name]
    tags = {tag for label in labels for tag in split_tags(label)}
    if not tags:
        raise InvalidInputError(
            "invalid_target",
            f"No row has a label in {format_values([column.name])}. Set another `target`.",
        )
    return sorted(tags)


def _check_classes(column: Column, classes: list[Any]) -> None:
    name = format_values([column.name])
    if len(classes) < 2:
        contents = f"only {format_values(classes)}" if classes else "no values"
        raise InvalidInputError(
            "invalid_target",
            f"Target {name} has {contents}, but a classifier needs at least two classes. "
            "Add rows of another class, or set another `target`.",
        )
    if len(classes) > 2 and isinstance(classes[0], float):
        raise InvalidInputError(
            "invalid_target",
            f"Target {name} has non-integer values, such as {format_values(classes, 3)}; expected "
            "class labels. Set `task` to 'regression', with a loss such as 'mse'.",
        )


def _check_class_limit(column: Column, class_count: int) -> None:
    max_classes = get_settings().max_classes
    if class_count > max_classes:
        raise LimitExceededError(
            "too_many_classes",
            f"Target {format_values([column.name])} has {class_count:,} classes, and the limit is "
            f"{max_classes:,}. If it is numeric, upload it with the type 'number'. Otherwise merge "
            "rare classes, or raise TALWEG_MAX_CLASSES.",
        )


def _infer_multi_column_task(columns: list[Column], is_classifier: bool) -> Task:
    if not is_classifier and not all(map(_is_indicator_column, columns)):
        return "regression"
    row_sums = build_target_matrix(columns, "boolean").sum(axis=1)
    is_one_hot = (row_sums[~np.isnan(row_sums)] == 1).all()
    return "multiclass" if is_one_hot else "multilabel"


def _is_indicator_column(column: Column) -> bool:
    if column.labels is not None:
        return column.type == "boolean"
    return bool((np.isin(column.values, (0, 1)) | column.missing_mask).all())


def _order_binary_classes(
    column: Column, classes: list[Any], positive_class: Label | None
) -> list[Any]:
    """Return `classes` as [negative, positive]."""
    if len(classes) != 2:
        raise InvalidInputError(
            "invalid_target",
            f"Target {format_values([column.name])} has {len(classes):,} classes "
            f"({format_values(classes)}), but a binary task has two. Set `task` to 'multiclass'.",
        )
    if positive_class is None:
        positive_index = _infer_positive_index(column, classes)
    else:
        [positive_index] = build_class_vocabulary(classes).get_codes([positive_class])
        if positive_index < 0:
            raise InvalidInputError(
                "unknown_class",
                f"`positive_class` is {format_values([positive_class])}, but the classes are "
                f"{format_values(classes)}.",
            )
    return [classes[1 - positive_index], classes[positive_index]]


def _infer_positive_index(column: Column, classes: list[Any]) -> int:
    """Prefer the larger number or true, then the label that is not negated, then the minority."""
    if column.labels is None or column.type == "boolean":
        return 1
    is_negated = [bool(_NEGATION_PATTERN.match(normalize_label(label))) for label in classes]
    if is_negated[0] != is_negated[1]:
        return is_negated.index(False)
    codes, _ = column.factorize()
    return 0 if (codes == 0).sum() < (codes == 1).sum() else 1
