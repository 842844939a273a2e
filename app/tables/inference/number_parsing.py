"""Parses formatted numbers, such as `1.234,56 €`, `$(1,200)`, `12 kg` and `15%`."""

import polars as pl

from app.core.arrays import BoolArray
from app.tables.formats import DecimalMark

# A superset of `\pL` in this range. `\pL` takes 0.1 s to compile, in each thread.
LETTER_PATTERN = r"[A-Za-z\x{c0}-\x{1fff}]"

_CURRENCY_CODES = (
    "EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|MXN|BRL|ARS|CLP|COP|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|"
    "TRY|ZAR|KRW|SGD|HKD"
)
_CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|{_CURRENCY_CODES}|(?:kr|Fr|Rs)\.? "
# Other units are case-sensitive: `MW` is not `mW`.
_CASE_INSENSITIVE_UNITS = ("kg", "km", "cm", "ml", "lb", "lbs")
# Only known units may follow a number directly, so that `12A` and `3rd` are labels.
_KNOWN_UNIT = (
    rf"{_CURRENCY}|%|°[CF]?|[kmc]?[gml]|(?i-u:{'|'.join(_CASE_INSENSITIVE_UNITS)})|zł|Kč|円|元"
)
_SPACED_UNIT = rf" {LETTER_PATTERN}+(?:/{LETTER_PATTERN}+)?[23.]?"
_SIGN = "[-+−–]"
_EXPONENT = "[eE][-+]?[0-9]+"
_GROUP_SEPARATORS = "'’ "  # valid with either decimal mark
_MAGNITUDE_PATTERN = rf"[.,]?[0-9](?:[0-9.,{_GROUP_SEPARATORS}]*[0-9])?(?:{_EXPONENT})?"
_NEGATIVE_PATTERN = "(?:^|[^eE])[-−–(]"
_UNIT_PATTERN = rf"([^-+−–().,{_GROUP_SEPARATORS}0-9]+)"
_ACCOUNTING_ZERO_PATTERN = rf"^(?:[-–] *({_CURRENCY})|({_CURRENCY}) *[-–])$"
_THOUSANDS_SEPARATORS: dict[DecimalMark, str] = {".": ",", ",": "."}


def _build_number_pattern(decimal_mark: DecimalMark) -> str:
    thousands = _THOUSANDS_SEPARATORS[decimal_mark]
    western_groups = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUP_SEPARATORS}][0-9]{{3}})+"
    indian_groups = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    integer = rf"(?:{western_groups}|{indian_groups}|[0-9]+)"
    digits = rf"(?:{integer}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(?:{_EXPONENT})?"
    prefix = rf"(?:(?:{_CURRENCY}) ?)?"
    suffix = rf"(?: ?(?:{_KNOWN_UNIT}|{_SPACED_UNIT}))?"
    forms = (
        rf"{_SIGN}? ?{prefix}{digits}{suffix}",  # -$3
        rf"{prefix}{_SIGN}{digits}",  # $-3
        rf"{prefix}{digits}(?:-{suffix}|{suffix}-)",  # 3-
        rf"{prefix}\( ?{prefix}{digits}{suffix} ?\){suffix}",  # ($3)
    )
    return f"^(?:{'|'.join(forms)})$"


NUMBER_PATTERNS = {mark: _build_number_pattern(mark) for mark in _THOUSANDS_SEPARATORS}
ANY_NUMBER_PATTERN = "|".join(NUMBER_PATTERNS.values())
# A number that is valid with both decimal marks is ambiguous if it matches this.
SEPARATED_DIGITS_PATTERN = "[0-9][.,][0-9]"
# Digit strings that are identifiers: with a leading zero, with more digits than float64 preserves,
# or in the form `12E3`, which is not normalized scientific notation.
CODE_PATTERN = r"^(?:0[0-9]+|[0-9]{16,}|[0-9]{2,}E[0-9]+)$"


def normalize_cells(cells: pl.Series) -> pl.Series:
    """Return `cells` in NFKC and trimmed, with the accounting format's `- €` as `0 €`.

    The other functions of this module take normalized cells.
    """
    trimmed = cells.str.normalize("NFKC").str.strip_chars()
    return trimmed.str.replace(_ACCOUNTING_ZERO_PATTERN, "0 ${1}${2}")


def match_numbers(cells: pl.Series) -> BoolArray:
    """Return a mask of the cells that are numbers with either decimal mark."""
    return cells.str.contains(ANY_NUMBER_PATTERN).to_numpy()


def parse_numbers(cells: pl.Series, decimal_mark: DecimalMark) -> pl.Series:
    """Return each cell's value, or null. As in a spreadsheet, `15%` is 0.15."""
    cell = pl.col("cell")
    separators = [*_GROUP_SEPARATORS, _THOUSANDS_SEPARATORS[decimal_mark]]
    replacements = [""] * len(separators)
    digits = cell.str.extract(_MAGNITUDE_PATTERN, 0).str.replace_many(
        [*separators, decimal_mark], [*replacements, "."]
    )
    # An exponent is rounded correctly, unlike a division by 100.
    digits = pl.when(cell.str.contains("%", literal=True)).then(digits + "e-2").otherwise(digits)
    magnitude = digits.cast(pl.Float64, strict=False)
    value = pl.when(cell.str.contains(_NEGATIVE_PATTERN)).then(-magnitude).otherwise(magnitude)
    is_valid = cell.str.contains(NUMBER_PATTERNS[decimal_mark])
    return cells.to_frame("cell").select(pl.when(is_valid).then(value)).to_series()


def extract_units(cells: pl.Series) -> pl.Series:
    """Return each number's normalized currency symbol or unit, or null."""
    units = cells.str.extract(_UNIT_PATTERN)
    is_exponent = units.is_in(["e", "E"]).fill_null(False)
    units = units.set(is_exponent, None)
    replacements = {
        unit: normalize_unit(unit)
        for unit in units.drop_nulls().unique()
        if unit != normalize_unit(unit)
    }
    return units.replace(replacements) if replacements else units


def normalize_unit(unit: str) -> str:
    return unit.lower() if unit.lower() in _CASE_INSENSITIVE_UNITS else unit


def find_units(cells: pl.Series) -> list[str]:
    """Return the sorted distinct units of `cells`."""
    return sorted(extract_units(cells).drop_nulls().unique())
