"""Turns header cells into unique column names."""

import unicodedata
from collections import Counter

from app.tables.formats import TableFormat, generate_column_names
from app.tables.size_limits import check_column_count


def deduplicate_names(header: list[str], reference_format: TableFormat | None) -> list[str]:
    """Normalize whitespace and Unicode, name empty cells `column_N`, and suffix duplicates `_N`."""
    normalized_names = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in header]
    used_names = set(normalized_names)
    occurrences: Counter[str] = Counter()
    names = []
    for position, name in enumerate(normalized_names, 1):
        unique_name = stem = name or f"column_{position}"
        occurrences[stem] += 1
        if not name or occurrences[stem] > 1:
            while unique_name in used_names:
                unique_name = f"{stem}_{max(occurrences[stem], 2)}"
                if unique_name in used_names:
                    occurrences[stem] += 1
            used_names.add(unique_name)
        names.append(unique_name)
    return reference_format.match_names(names) if reference_format else names


def choose_positional_names(column_count: int, reference_format: TableFormat | None) -> list[str]:
    """Name a headerless table's columns after `reference_format`, or else `column_N`."""
    check_column_count(column_count)
    if reference_format and (names := reference_format.get_positional_names(column_count)):
        return names
    return generate_column_names(column_count)
