"""Selects a column's dialect: the decimal mark of `1.234`, or the date order of `03/04/2026`."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.tables.dialect_evidence import DialectEvidence
from app.tables.formats import TableFormat
from app.tables.table import Table

# The number of unambiguous rows that a file needs to override a model's dialect.
_MIN_OVERRIDE_ROWS = 3


class _ErrorText(NamedTuple):
    code: str
    dialect_name: str
    ambiguity: str
    remedy: str


_ERROR_TEXTS = {
    "decimal": _ErrorText(
        code="ambiguous_number",
        dialect_name="decimal mark",
        ambiguity="whose separator could be a decimal mark or a thousands separator",
        remedy="Set the option `decimal` to '.' or ',', or send a JSON number.",
    ),
    "date_order": _ErrorText(
        code="ambiguous_date",
        dialect_name="date order",
        ambiguity="which could be day-first or month-first",
        remedy="Set the option `date_order` to 'dmy' or 'mdy', or use ISO 8601 dates.",
    ),
}


def find_unanimous_dialect[Dialect: str](
    table_evidence: list[DialectEvidence[Dialect]],
) -> Dialect | None:
    """Return the majority dialect of the columns, if it is the same in all that have one."""
    majorities = {evidence.get_majority() for evidence in table_evidence} - {None}
    return majorities.pop() if len(majorities) == 1 else None


def infer_dialect[Dialect: str](
    evidence: DialectEvidence[Dialect],
    table_evidence: list[DialectEvidence[Dialect]],
    default: Dialect | None,
) -> Dialect | None:
    """Return the dialect of a column without a reference format, or None if no cell depends on it.

    The precedence is the column's majority, the other columns' dialect, and then `default`.
    """
    majority = evidence.get_majority()
    if majority or not evidence.ambiguous_count:
        return majority
    if dialect := find_unanimous_dialect(table_evidence) or default:
        return dialect
    text = _ERROR_TEXTS[evidence.option_name]
    raise InvalidInputError(
        text.code,
        f"Column {format_values([evidence.column_name])} has "
        f"{format_values([evidence.ambiguous_example])}, {text.ambiguity}, and the other cells do "
        f"not determine the {text.dialect_name}. {text.remedy}",
    )


def verify_dialect[Dialect: str](
    evidence: DialectEvidence[Dialect],
    table_evidence: list[DialectEvidence[Dialect]],
    get_expected_dialect: Callable[[str], Dialect | None],
) -> Dialect | None:
    """Return the dialect of a model's column. `get_expected_dialect` gives the model's, by name.

    An outlier must not change the value of another cell. Ambiguous cells are therefore parsed in
    another dialect than the model's only if the whole file is in it. Other contradictions raise.
    """
    expected = get_expected_dialect(evidence.column_name)
    if not evidence.ambiguous_count and len(evidence.row_counts) < 2:
        return evidence.get_majority() or expected
    if expected and evidence.row_counts.keys() == {expected}:
        return expected
    peers = [peer for peer in table_evidence if get_expected_dialect(peer.column_name) == expected]
    row_counts = sum((peer.row_counts for peer in peers), Counter[Dialect]())
    if row_counts.keys() <= {expected}:
        return infer_dialect(evidence, [], expected)
    [(most_frequent, row_count)] = row_counts.most_common(1)
    ambiguous_count = sum(peer.ambiguous_count for peer in peers)
    min_row_count = max(_MIN_OVERRIDE_ROWS, ambiguous_count / 2) if expected else 0
    if len(row_counts) == 1 and row_count >= min_row_count:
        return most_frequent
    source = "the model" if expected else "the other cells"
    raise _create_contradiction_error([evidence, *peers], expected or most_frequent, source)


def _create_contradiction_error[Dialect: str](
    table_evidence: list[DialectEvidence[Dialect]], expected: Dialect, source: str
) -> InvalidInputError:
    """Return an error that quotes the first cell in a dialect other than `expected`."""
    evidence = next(column for column in table_evidence if column.examples.keys() - {expected})
    cell = next(cell for dialect, cell in evidence.examples.items() if dialect != expected)
    text = _ERROR_TEXTS[evidence.option_name]
    return InvalidInputError(
        text.code,
        f"Column {format_values([evidence.column_name])} has {format_values([cell])}, which "
        f"contradicts the {text.dialect_name} '{expected}' of {source}. Correct that cell. "
        f"{text.remedy}",
    )


def check_dataset_dialects(
    table: Table, reference_format: TableFormat, reference_names: list[str]
) -> None:
    """Raise if `table` has a required column that the model would have parsed differently.

    A dataset is parsed at upload, without a reference format, so one outlier can determine the
    dialect of a column. `reference_names` has the model's name for each column of `table`.
    """
    names = dict(zip(table.columns, reference_names, strict=True))
    required_names = set(reference_format.required_columns)
    for evidence in table.dialect_evidence:
        name = names[evidence.column_name]
        if name not in required_names:
            continue
        column_format = table.columns[evidence.column_name].format
        actual: str | None
        get_expected_dialect: Callable[[str], str | None]
        if evidence.option_name == "decimal":
            actual, get_expected_dialect = column_format.decimal, reference_format.get_decimal_mark
        else:
            actual, get_expected_dialect = column_format.date_order, reference_format.get_date_order
        expected = get_expected_dialect(name)
        if actual is None or expected is None or actual == expected:
            continue
        peers = [
            peer
            for peer in table.dialect_evidence
            if peer.option_name == evidence.option_name
            and get_expected_dialect(names[peer.column_name]) == expected
        ]
        if not _is_override_allowed(evidence, peers, actual, expected):
            raise _create_dataset_error(evidence, actual, expected)


def _is_override_allowed(
    evidence: DialectEvidence[str], peers: list[DialectEvidence[str]], actual: str, expected: str
) -> bool:
    """Return whether the same cells, sent as a file, would be parsed in the dialect `actual`."""
    try:
        return verify_dialect(evidence, peers, lambda _: expected) == actual
    except InvalidInputError:
        return False


def _create_dataset_error(
    evidence: DialectEvidence[str], actual: str, expected: str
) -> InvalidInputError:
    text = _ERROR_TEXTS[evidence.option_name]
    example = evidence.examples.get(actual)
    cause = f" because of {format_values([example])}" if example else ""
    return InvalidInputError(
        text.code,
        f"Column {format_values([evidence.column_name])} of the dataset was parsed with the "
        f"{text.dialect_name} '{actual}'{cause}, but the model's is '{expected}', and too few "
        f"cells confirm '{actual}'. Upload the dataset again with the option "
        f"`{evidence.option_name}`.",
    )
