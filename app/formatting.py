"""Formats values, counts and spelling suggestions for error messages and warnings."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

# The lookbehind and the possessive quantifier keep a search linear in the length of the text.
EMAIL_PATTERN = re.compile(r"(?<![^\s@<>,;])[^\s@<>,;]++@(?P<domain>[\w-]++(?:\.[\w-]++)+)")

_MAX_VALUE_LENGTH = 60
_MAX_LISTED_NAMES = 20


def format_values(values: Iterable[Any], max_count: int = 5) -> str:
    """Return the first `max_count` values, quoted and truncated, and the count of the others.

    Messages are stored and logged, so an email address is reduced to its domain.
    """
    texts = [str(value) for value in values]
    masked_texts = (EMAIL_PATTERN.sub(r"…@\g<domain>", text) for text in texts[:max_count])
    listed = ", ".join(f"'{_truncate_text(text)}'" for text in masked_texts)
    return f"{listed} and {len(texts) - max_count:,} more" if len(texts) > max_count else listed


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence with the known name that is closest to `name`, or else a list of them."""
    candidates = list(known_names)
    matches = get_close_matches(name[:100], candidates, n=1)
    if not matches:
        lowercase_name = name.lower()
        matches = [each for each in candidates if _is_abbreviation(lowercase_name, each.lower())]
    if matches:
        return f"Did you mean '{matches[0]}'?"
    listed = ", ".join(candidates[:_MAX_LISTED_NAMES]) or "none"
    if len(candidates) > _MAX_LISTED_NAMES:
        listed += f" and {len(candidates) - _MAX_LISTED_NAMES} more"
    return f"Known: {listed}."


def _truncate_text(text: str) -> str:
    return f"{text[:_MAX_VALUE_LENGTH]}…" if len(text) > _MAX_VALUE_LENGTH else text


def _is_abbreviation(text: str, name: str) -> bool:
    """Match a prefix or initials: `acc` for `accuracy`, `lr` for `learning_rate`."""
    initials = "".join(word[:1] for word in name.split("_"))
    return len(text) > 1 and (name.startswith(text) or text == initials)
