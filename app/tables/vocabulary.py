"""Missing-value markers, boolean literals, and the normalization and lookup of labels."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from pydantic import StrictBool, StrictInt

# Strict, so that pydantic does not coerce between True, 1 and "1".
Label = StrictBool | StrictInt | float | str

# Markers are lowercase. Label columns have fewer of them, because `none` can be a valid label.
MISSING_LABEL_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "<na>", "(null)", "\\n", "?", "-", "--", "–", "—"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#n/d"}
    | {"#¡div/0!", "#¡valor!", "#¡ref!", "#wert!", "#valeur!"}
)
# For number, date, time and boolean columns.
MISSING_VALUE_MARKERS = MISSING_LABEL_MARKERS | (
    {"none", "nil", "nat", "missing", "undefined", ".", "..", "...", "---", "-nan"}
    | {"n/d", "n.d.", "nd", "s/d", "k.a.", "(blank)"}
    | {":"}  # as in Eurostat's tables
)
# In a column that has one of these, `NA` means North America.
REGION_CODES = frozenset({"EU", "EMEA", "APAC", "APJ", "LATAM", "MEA", "MENA", "ANZ", "ROW"})

_FALSE_WORDS = "no false nein nee nej non não nao nie нет falso falsch faux"
_TRUE_WORDS = "yes true sí si sì ja oui sim tak да verdadero verdadeiro vero wahr vrai"
# These identify a boolean column. A single letter does so only as one of BOOLEAN_LETTER_PAIRS.
BOOLEAN_WORDS = dict.fromkeys(_FALSE_WORDS.split(), 0) | dict.fromkeys(_TRUE_WORDS.split(), 1)
BOOLEAN_LETTER_PAIRS = ({"n", "y"}, {"f", "t"})
# These are accepted in a column that is known to be boolean.
BOOLEAN_LITERALS = BOOLEAN_WORDS | {"n": 0, "y": 1, "f": 0, "t": 1, "s": 1, "j": 1, "0": 0, "1": 1}

MISSING_CODE = -1
UNKNOWN_CODE = -2

_INTEGER_PATTERN = re.compile(r"0*(\d+?)(?:\.0*)?")
_MAX_INTEGER_LENGTH = 39  # the pattern backtracks, so longer text is not matched against it


def normalize_cell_text(text: str) -> str:
    """Return `text` as a file's cell is parsed: in NFC, trimmed, and without no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\u202f", " ").strip()


def format_label(label: Label | None) -> str:
    """Return `label` as a JSON key or a query value, so that 1, 1.0 and "1" are one class."""
    if isinstance(label, str):
        return normalize_cell_text(label)
    if isinstance(label, bool):
        return str(label).lower()
    return str(label).removesuffix(".0") if is_exact_integer(label) else str(label)


def is_exact_integer(label: object) -> bool:
    """Whether `label` is a whole float in the range where float64 represents every integer."""
    return isinstance(label, float) and label.is_integer() and abs(label) <= 2**53


def normalize_label(label: object) -> str:
    """Return a lookup key that is invariant under a round trip through a spreadsheet.

    For example, `08001` becomes `8001`, and `TRUE` becomes `true`.
    """
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    # A date is formatted with a time only if some date in its column has one.
    text = text.removesuffix("t00:00:00")
    if len(text) <= _MAX_INTEGER_LENGTH and (match := _INTEGER_PATTERN.fullmatch(text)):
        return match[1]
    return text


class Vocabulary:
    """Maps labels to integer codes, by exact match or else by `normalize_label`."""

    def __init__(self, codes: dict[Any, int]) -> None:
        self._codes = codes
        self._normalized_codes: dict[str, int] | None = None

    def get_codes(self, labels: Iterable[Any]) -> list[int]:
        """Return each label's code, or else MISSING_CODE for a marker or UNKNOWN_CODE."""
        codes = self._codes
        return [
            codes[label] if label in codes else self._get_normalized_code(label) for label in labels
        ]

    def _get_normalized_code(self, label: object) -> int:
        if self._normalized_codes is None:
            self._normalized_codes = {
                normalize_label(known_label): code for known_label, code in self._codes.items()
            }
        key = normalize_label(label)
        default_code = MISSING_CODE if key in MISSING_LABEL_MARKERS else UNKNOWN_CODE
        return self._normalized_codes.get(key, default_code)
