"""Resolves the column selectors of a loss request, such as `p_1,p_2` or `date:week`, to names."""

from collections.abc import Collection
from typing import NamedTuple

from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name
from app.learning.scoring.date_groups import split_frequency
from app.tables.date_buckets import Frequency
from app.tables.formats import normalize_name
from app.tables.size_limits import check_column_count


class KeyColumn(NamedTuple):
    name: str
    frequency: Frequency | None


def resolve_keys(selectors: list[str], available_names: Collection[str]) -> list[KeyColumn]:
    """Resolve selectors that may end with a frequency. An exact column name takes precedence."""
    keys: list[KeyColumn] = []
    for item in _split_selectors(selectors, available_names):
        name, frequency = (item, None) if item in available_names else split_frequency(item)
        if (
            item not in available_names
            and item.rpartition(":")[0] in available_names
            and not frequency
        ):
            raise InvalidInputError(
                "unknown_frequency",
                f"{format_values([item])} must end with :hour, :day, :week or :month.",
            )
        keys += [KeyColumn(match, frequency) for match in _resolve_name(name, available_names)]
        check_column_count(len(keys))
    return keys


def _split_selectors(selectors: list[str], available_names: Collection[str]) -> list[str]:
    """A selector is a name or comma-separated names."""
    names: list[str] = []
    for selector in selectors:
        is_name = selector in available_names or split_frequency(selector)[0] in available_names
        names += [selector] if is_name else selector.split(",")
    check_column_count(len(names))
    return names


def resolve_names(selectors: list[str], available_names: Collection[str]) -> list[str]:
    resolved_names: list[str] = []
    for name in _split_selectors(selectors, available_names):
        resolved_names += _resolve_name(name, available_names)
        check_column_count(len(resolved_names))
    return resolved_names


def _resolve_name(name: str, available_names: Collection[str]) -> list[str]:
    """Resolve `p` to `p`, else to the items `p_1`, `p_2`, ... of a list column, else to `P`."""
    if name in available_names:
        return [name]
    item_names = []
    index = 0 if f"{name}_0" in available_names else 1
    while f"{name}_{index}" in available_names:
        item_names.append(f"{name}_{index}")
        index += 1
    if item_names:
        return item_names
    matches = match_normalized(name, available_names)
    if len(matches) == 1:
        return matches
    raise InvalidInputError(
        "unknown_column",
        f"The file has no column or array {format_values([name])}. "
        f"{suggest_name(name, available_names)} Select columns with options such as "
        "y_true=sold&y_pred=forecast.",
    )


def match_normalized(name: str, available_names: Collection[str]) -> list[str]:
    normalized_name = normalize_name(name)
    return [other for other in available_names if normalize_name(other) == normalized_name]
