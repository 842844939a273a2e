"""Fits a feature transformer to the training rows of a table."""

from collections.abc import Collection, Iterator

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.schemas import Note
from app.tables.features.categorical import CategoricalFeature, fit_categorical_feature
from app.tables.features.date_parts import DATE_PARTS, TIME_PARTS, DatePart
from app.tables.features.identifiers import is_email_column
from app.tables.features.numeric import (
    NumericFeature,
    fit_bin_edges,
    fit_robust_scaling,
    fit_standard_scaling,
)
from app.tables.features.text import TextFeature, fit_text_feature
from app.tables.features.transformer import (
    Feature,
    FeatureMode,
    FeatureTransformer,
    create_raw_missing_value_error,
)
from app.tables.formats import TableFormat
from app.tables.table import Column, Table, sample_rows

_SOFT_CLIP_LIMIT = 3.0
_MAX_TOTAL_BINS = 2_400
_MIN_ROWS_TO_GROUP_RARE_LABELS = 50  # from this many training rows, a label must occur in two
_MIN_DATE_PART_RANGE = 1e-9

# Quantiles and term frequencies are estimated from a sample of the training rows.
_MIN_SAMPLE_ROWS = 1000
_MAX_SAMPLE_ROWS = 100_000
_MAX_SAMPLE_CELLS = 3_000_000

# Detection of image-like data.
_MIN_PIXEL_COLUMNS = 64
_MIN_PIXEL_ZERO_FRACTION = 0.2
_MAX_PIXEL_RANGE_RATIO = 4


def fit_features(
    table: Table,
    rows: Int64Array,
    mode: FeatureMode = "auto",
    excluded_columns: Collection[str] = (),
    bin_count: int = 24,
    redacts_labels: bool = True,
) -> tuple[FeatureTransformer, list[Note]]:
    """Return a transformer fitted to `rows`, and warnings about the columns that it does not use.

    `excluded_columns` are the target and the ignored columns. `bin_count` is the maximum number of
    bins of a numeric feature, in the mode `auto`. Without `redacts_labels`, the inputs are those of
    a checkpoint that has no stored features.
    """
    excluded_names = _resolve_excluded_names(table, excluded_columns)
    columns = [column for name, column in table.columns.items() if name not in excluded_names]
    id_names = []
    if mode != "raw":
        id_names = [column.name for column in columns if column.type == "id"]
        columns = [
            column
            for column in columns
            if column.type != "id" or (redacts_labels and is_email_column(column))
        ]

    numeric_features, soft_clip_limit = _fit_numeric_features(columns, rows, mode, bin_count)
    categorical_features = _fit_categorical_features(columns, rows, mode, redacts_labels)
    text_features = _fit_text_features(columns, rows)

    features: list[Feature] = [*numeric_features, *categorical_features, *text_features]
    used_names = {feature.column for feature in features}
    id_names = [name for name in id_names if name not in used_names]
    constant_names = [
        column.name for column in columns if column.name not in used_names and column.type != "id"
    ]
    warnings = _build_unused_column_warnings(id_names, constant_names)
    if not features:
        details = ["The table has no usable input column.", *(item.detail for item in warnings)]
        raise InvalidInputError("no_features", " ".join(details))
    transformer = FeatureTransformer(
        mode=mode,
        table_format=_build_table_format(table, used_names, excluded_names),
        numeric_features=numeric_features,
        soft_clip_limit=soft_clip_limit,
        categorical_features=categorical_features,
        text_features=text_features,
    )
    return transformer, warnings


def _resolve_excluded_names(table: Table, names: Collection[str]) -> set[str]:
    """Return the table's names for `names`, omitting those of `table.y`, which are not columns."""
    y_names = set()
    if table.y is not None:
        y_names = {"y", *(f"y_{index + 1}" for index in range(table.y.shape[1]))}
    return {table.get_column(name).name for name in names if name not in y_names}


def _build_table_format(
    table: Table, used_names: set[str], excluded_names: set[str]
) -> TableFormat:
    column_formats = []
    for column_format in table.table_format.columns:
        is_used_id = column_format.type == "id" and column_format.name in used_names
        if is_used_id and _is_numeric(table.columns[column_format.name]):  # in the mode `raw`
            column_format = column_format.model_copy(update={"type": "number"})
        column_formats.append(column_format)
    return table.dialect.replace(
        columns=column_formats,
        required_columns=[name for name in table.columns if name in used_names],
        excluded_columns=sorted(excluded_names),
    )


def _is_numeric(column: Column) -> bool:
    return column.labels is None or column.type == "boolean"


def _fit_numeric_features(
    columns: list[Column], rows: Int64Array, mode: FeatureMode, bin_count: int
) -> tuple[list[NumericFeature], float | None]:
    """Return the numeric features, and their soft clipping limit."""
    if mode == "raw":
        return [_create_raw_feature(column) for column in columns], None
    columns = [column for column in columns if _is_numeric(column)]
    if mode == "standard":
        sample, bin_count, soft_clip_limit = rows, 0, None
    else:
        column_count = max(len(columns), 1)
        sample_size = max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // column_count)
        sample = sample_rows(rows, min(sample_size, _MAX_SAMPLE_ROWS))
        if pixel_scale := _fit_pixel_scale(columns, sample):
            return [
                NumericFeature(
                    column=column.name, scale=pixel_scale, value_range=(-pixel_scale, pixel_scale)
                )
                for column in columns
            ], None
        bin_count = min(bin_count, _MAX_TOTAL_BINS // column_count)
        soft_clip_limit = _SOFT_CLIP_LIMIT
    features = []
    for column in columns:
        features += _fit_numeric_column(column, rows, sample, mode, bin_count)
    return features, soft_clip_limit


def _create_raw_feature(column: Column) -> NumericFeature:
    if column.is_temporal or not _is_numeric(column):
        raise InvalidInputError(
            "not_a_number",
            f"Column {format_values([column.name])} has the type {column.type}, but 'raw' features "
            "accept only numbers. Add it to `ignore`, or set `features` to 'standard' or 'auto'.",
        )
    if column.missing_mask.any():
        raise create_raw_missing_value_error(column)
    values = column.to_numbers()
    return NumericFeature(
        column=column.name, value_range=(float(values.min()), float(values.max()))
    )


def _fit_pixel_scale(columns: list[Column], sample: Int64Array) -> float | None:
    """Return a common scale for many sparse columns of similar range, or None for other data.

    Such columns are scaled without centring, which preserves their zeros.
    """
    if len(columns) < _MIN_PIXEL_COLUMNS or any(column.type != "number" for column in columns):
        return None
    magnitudes = np.abs([column.values[sample] for column in columns], dtype=float)
    column_maxima = magnitudes.max(axis=1)
    maximum = column_maxima.max()
    if np.isnan(maximum) or maximum == 0:
        return None
    median_maximum = np.median(column_maxima[column_maxima > 0])
    has_similar_ranges = median_maximum >= maximum / _MAX_PIXEL_RANGE_RATIO
    if has_similar_ranges and np.mean(magnitudes == 0) >= _MIN_PIXEL_ZERO_FRACTION:
        return float(maximum)
    return None


def _fit_numeric_column(
    column: Column, rows: Int64Array, sample: Int64Array, mode: FeatureMode, bin_count: int
) -> list[NumericFeature]:
    """Return the features of the column's value and of its date parts. A constant has none."""
    values = column.to_numbers(rows).astype(float, copy=False)
    is_present = ~np.isnan(values)
    if not is_present.any():
        return []
    has_missing_values = not is_present.all()
    values = values[is_present]
    minimum, maximum = values.min(), values.max()
    if minimum == maximum and not has_missing_values:
        return []
    if len(values) > len(sample):
        # The extremes are included, so that a column is not constant within the sample.
        values = np.concatenate([column.to_numbers(sample), [minimum, maximum]])
        values = values[~np.isnan(values)]
    features = [_fit_numeric_feature(column, values, mode, bin_count, None, has_missing_values)]
    for date_part, part_values in _extract_date_parts(column, values, maximum - minimum):
        part_bin_count = 0 if DATE_PARTS[date_part].is_cyclic else bin_count
        features.append(_fit_numeric_feature(column, part_values, mode, part_bin_count, date_part))
    return features


def _extract_date_parts(
    column: Column, values: Float64Array, range_seconds: float
) -> Iterator[tuple[DatePart, Float64Array]]:
    """Yield the date parts that vary in `values`, with their values."""
    if column.type == "time" and range_seconds:
        for date_part in TIME_PARTS:
            yield date_part, DATE_PARTS[date_part].extract(values)
    elif column.type == "date":
        for date_part, definition in DATE_PARTS.items():
            if range_seconds >= definition.min_range_seconds:
                part_values = definition.extract(values)
                if np.ptp(part_values) > _MIN_DATE_PART_RANGE:
                    yield date_part, part_values


def _fit_numeric_feature(
    column: Column,
    values: Float64Array,
    mode: FeatureMode,
    bin_count: int,
    date_part: DatePart | None,
    has_missing_indicator: bool = False,
) -> NumericFeature:
    if mode == "auto":
        values = np.sort(values)
    if mode == "auto" and column.type != "boolean":
        scaling = fit_robust_scaling(values)
    else:
        scaling = fit_standard_scaling(values)
    bin_edges = fit_bin_edges(values, bin_count) if bin_count > 1 else []
    stores_range = not (bin_edges or date_part) and column.type in ("number", "date")
    return NumericFeature(
        column=column.name,
        date_part=date_part,
        center=scaling.center,
        scale=scaling.scale,
        has_missing_indicator=has_missing_indicator,
        bin_edges=bin_edges,
        value_range=(float(values.min()), float(values.max())) if stores_range else None,
    )


def _fit_categorical_features(
    columns: list[Column], rows: Int64Array, mode: FeatureMode, redacts_labels: bool
) -> list[CategoricalFeature]:
    min_label_rows = 2 if mode == "auto" and len(rows) >= _MIN_ROWS_TO_GROUP_RARE_LABELS else 1
    features = (
        fit_categorical_feature(column.take(rows), min_label_rows, redacts_labels)
        for column in columns
        if column.type == "category" or (column.type == "id" and not _is_numeric(column))
    )
    return [feature for feature in features if feature is not None]


def _fit_text_features(columns: list[Column], rows: Int64Array) -> list[TextFeature]:
    features = (
        fit_text_feature(column.take(sample_rows(rows, _MAX_SAMPLE_ROWS)))
        for column in columns
        if column.type == "text"
    )
    return [feature for feature in features if feature is not None]


def _build_unused_column_warnings(id_names: list[str], constant_names: list[str]) -> list[Note]:
    warnings = []
    if id_names:
        detail = (
            f"Excluded as row identifiers: {format_values(id_names, 20)}. "
            "To use such a column as an input, upload it with another type."
        )
        warnings.append(Note(code="id_columns", detail=detail))
    if constant_names:
        detail = f"Excluded as constant in the training rows: {format_values(constant_names, 20)}."
        warnings.append(Note(code="constant_columns", detail=detail))
    return warnings
