"""Infers ids, codes, numeric dates and free text from a column's name and value distribution."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from app.core.arrays import Float64Array
from app.tables.formats import ColumnType
from app.tables.inference.number_parsing import CODE_PATTERN
from app.tables.table import MAX_EXACT_INTEGER

# Words in column names.
_ID_WORDS = {"id", "uuid", "guid", "sku", "ean", "rowid", "userid", "customerid", "orderid"}
_CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "postalcode", "plz", "code", "código"}
_CODE_SUFFIX_WORDS = _ID_WORDS | _CODE_WORDS | {"version", "release"}
_SERIAL_WORDS = {"no", "nr", "number", "key", "ref", "index", "row", "unnamed"}
_DATE_WORDS = {"date", "datetime", "timestamp", "fecha", "datum"}
_TIME_STEP_WORDS = {
    *("t", "x", "time", "step", "period", "hour", "day", "week", "month", "quarter"),
    *("semana", "mes", "día", "dia", "woche", "monat", "tag", "semaine", "mois", "jour"),
}
_INDEX_NAME_PATTERN = re.compile(r"Unnamed: 0(\.[0-9]+)?|__index_level_[0-9]+__")

_NUMERIC_DATE_RANGES = (
    (2e4, 6e4),  # spreadsheet serial days, 1954 to 2064
    (1.9e7, 2.2e7),  # YYYYMMDD
    (1e9, 2e9),  # Unix seconds, 2001 to 2033
    (1e12, 2e12),  # Unix milliseconds
)
_MIN_YEAR, _MAX_YEAR = 1800, 2100

# In scripts without spaces, two characters count as a word.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD_PATTERN = rf"[{_UNSPACED_SCRIPTS}]{{2}}|[^\s{_UNSPACED_SCRIPTS}]+"
_LABEL_SAMPLE_SIZE = 500
_MIN_ID_DISTINCT_FRACTION = 0.95
_MIN_CONCLUSIVE_COUNT = 20  # fewer values may all be distinct by chance
_MIN_SENTENCE_WORDS = 4
_MIN_SENTENCE_LABELS = 8
_MAX_UNIQUE_CODE_ROWS = 2000  # a smaller table may contain each postcode only once


class _NameHints(NamedTuple):
    """The kinds of column that a name suggests."""

    is_id: bool
    is_code: bool
    is_serial: bool
    is_date: bool
    is_time_step: bool


def _split_name(name: str) -> list[str]:
    """Return the lowercase words of a name in snake case, camel case or with spaces."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced_name.lower()) or [""]


def _analyze_name(name: str) -> _NameHints:
    words = _split_name(name)
    return _NameHints(
        is_id=words[0] in _ID_WORDS or words[-1] in _ID_WORDS,
        is_code=not _CODE_WORDS.isdisjoint(words),
        is_serial=words[-1] in _SERIAL_WORDS,
        is_date=not _DATE_WORDS.isdisjoint(words),
        is_time_step=not _TIME_STEP_WORDS.isdisjoint(words),
    )


def is_key_name(name: str) -> bool:
    """Return whether `15A` among numbers is a valid value in a column called `name`."""
    hints = _analyze_name(name)
    return hints.is_id or hints.is_code


def is_date_name(name: str) -> bool:
    return _analyze_name(name).is_date


def is_code_name(name: str) -> bool:
    """Return whether `1.10` and `1.1` may be distinct values in a column called `name`."""
    return _split_name(name)[-1] in _CODE_SUFFIX_WORDS


def is_dataframe_index(name: str, values: Float64Array, has_empty_header: bool) -> bool:
    """Return whether a column is an exported integer index, in any order, other than of years."""
    if not (has_empty_header or _INDEX_NAME_PATTERN.fullmatch(name)):
        return False
    if not (values == np.floor(values)).all():
        return False
    minimum, maximum = values.min(), values.max()
    is_year = minimum >= _MIN_YEAR and maximum <= _MAX_YEAR
    return bool(minimum >= 0 and maximum < MAX_EXACT_INTEGER and not is_year)


def infer_number_type(name: str, values: Float64Array, is_first_column: bool) -> ColumnType:
    """Return `number`, `date`, `id` or `category` for a numeric column."""
    hints = _analyze_name(name)
    may_be_key = hints.is_id or hints.is_code or hints.is_serial
    if not (may_be_key or hints.is_date or is_first_column):
        return "number"
    values = values[~np.isnan(values)]
    if not len(values):
        return "number"
    minimum, maximum = values.min(), values.max()
    if hints.is_date and any(
        low <= minimum and maximum < high for low, high in _NUMERIC_DATE_RANGES
    ):
        return "date"
    if (values != np.floor(values)).any() or max(-minimum, maximum) > MAX_EXACT_INTEGER:
        return "number"
    if may_be_key:
        distinct_count = pl.Series(values).n_unique()
        if hints.is_id and distinct_count >= _MIN_ID_DISTINCT_FRACTION * len(values):
            return "id"
        if hints.is_id or hints.is_code:
            return "category"
        if distinct_count == len(values) >= _MIN_CONCLUSIVE_COUNT:
            return "id"
    if is_first_column and not hints.is_time_step and _is_row_counter(values):
        return "id"
    return "number"


def _is_row_counter(values: Float64Array) -> bool:
    if len(values) < _MIN_CONCLUSIVE_COUNT:
        return False
    return bool(values[0] <= 1 and (np.diff(values) == 1).all())


def infer_label_type(name: str, labels: pl.Series, row_count: int) -> ColumnType:
    """Return `category`, `text` or `id` for the distinct `labels` of `row_count` non-empty rows."""
    hints = _analyze_name(name)
    label_count = len(labels)
    sample = labels
    if label_count >= _LABEL_SAMPLE_SIZE:
        sample = labels.gather_every(label_count // _LABEL_SAMPLE_SIZE + 1)
    mean_word_count = _compute_mean_word_count(sample)
    is_mostly_distinct = label_count >= 0.5 * row_count

    has_sentences = mean_word_count >= _MIN_SENTENCE_WORDS
    is_diverse = label_count >= _MIN_SENTENCE_LABELS or (is_mostly_distinct and label_count > 2)
    if has_sentences and is_diverse:
        return "text"
    if hints.is_id and label_count >= _MIN_ID_DISTINCT_FRACTION * row_count:
        return "id"
    has_phrases = mean_word_count >= (2 if is_mostly_distinct else 3)
    if has_phrases and label_count >= _MIN_CONCLUSIVE_COUNT:
        return "text"
    if label_count < max(row_count, _MIN_CONCLUSIVE_COUNT):
        return "category"
    # Every row has a distinct label.
    is_code = hints.is_code or sample.str.contains(CODE_PATTERN).any()
    return "category" if is_code and row_count < _MAX_UNIQUE_CODE_ROWS else "id"


def _compute_mean_word_count(labels: pl.Series) -> float:
    # The common case avoids a call to polars.
    if all(label.isascii() and len(label.split()) == 1 for label in labels.to_list()):
        return 1
    return float(np.mean(labels.str.count_matches(_WORD_PATTERN).to_numpy()))
