"""Replaces the labels that can identify a person or a row, so that a model does not store them."""

import hashlib
from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from app.formatting import EMAIL_PATTERN
from app.tables.table import Column
from app.tables.vocabulary import MISSING_LABEL_MARKERS, normalize_label

# Applied in this order. Stored models depend on both conversions, so they must not change.
Redaction = Literal["email", "hash"]

_HASH_PREFIX = "#"
_EMAIL_SAMPLE_ROWS = 100
_MIN_FREQUENT_ROWS = 20
_MIN_FREQUENT_FRACTION = 0.01
# A column can identify people if it has many labels, or few rows for each label.
_MAX_PLAIN_LABELS = 100
_MIN_IDENTIFYING_LABELS = 20
_MIN_ROWS_PER_PLAIN_LABEL = 5


def hash_label(label: object) -> str:
    """Return a 64-bit digest that is equal for labels that `normalize_label` makes equal."""
    return _hash_key(normalize_label(label))


def find_email_domain(label: object) -> str | None:
    """Return `@example.com` for a label that contains `name@example.com`, or else None."""
    if isinstance(label, str) and "@" in label and (match := EMAIL_PATTERN.search(label)):
        return f"@{match['domain'].lower()}"
    return None


def is_email_column(column: Column) -> bool:
    """Return whether most of the first non-empty cells contain an email address."""
    if column.labels is None:
        return False
    cells = column.take(np.flatnonzero(~column.missing_mask)[:_EMAIL_SAMPLE_ROWS]).to_list()
    return 2 * sum(find_email_domain(cell) is not None for cell in cells) > len(cells)


def redact_label_counts(label_counts: dict[Any, int]) -> tuple[dict[Any, int], list[Redaction]]:
    """Return the row count of each label to store, and the redactions that produce those labels."""
    row_count = sum(label_counts.values())
    min_count = max(_MIN_FREQUENT_ROWS, _MIN_FREQUENT_FRACTION * row_count)
    redactions: list[Redaction] = []
    if any(map(find_email_domain, label_counts)):
        redactions.append("email")
        address_counts = _merge_labels(label_counts, list(map(normalize_label, label_counts)))
        frequent = {hash_label(key) for key, count in address_counts.items() if count >= min_count}
        labels = [redact_email(label, frequent) for label in label_counts]
        label_counts = _merge_labels(label_counts, labels)
    label_count = len(label_counts)
    if label_count > _MAX_PLAIN_LABELS or (
        label_count >= _MIN_IDENTIFYING_LABELS
        and row_count < _MIN_ROWS_PER_PLAIN_LABEL * label_count
    ):
        redactions.append("hash")
        plain_keys = {
            normalize_label(label) for label, count in label_counts.items() if count >= min_count
        }
        labels = [redact_label(label, plain_keys) for label in label_counts]
        label_counts = _merge_labels(label_counts, labels)
    return label_counts, redactions


def redact_email(label: object, stored_labels: Collection[object]) -> object:
    """Return an address's hash if that is in `stored_labels`, or else its domain."""
    domain = find_email_domain(label)
    if domain is None:
        return label
    digest = hash_label(label)
    return digest if digest in stored_labels else domain


def redact_label(label: object, plain_keys: Collection[str]) -> object:
    """Return the hash of `label`, unless its normalized form is in `plain_keys` or is missing."""
    key = normalize_label(label)
    return label if key in plain_keys or key in MISSING_LABEL_MARKERS else _hash_key(key)


def _hash_key(key: str) -> str:
    return _HASH_PREFIX + hashlib.blake2b(key.encode(errors="replace"), digest_size=8).hexdigest()


def _merge_labels(label_counts: dict[Any, int], new_labels: list[Any]) -> dict[Any, int]:
    """Rename the labels, and sum the counts of those that become equal."""
    merged_counts = dict.fromkeys(new_labels, 0)
    for label, count in zip(new_labels, label_counts.values(), strict=True):
        merged_counts[label] += count
    return merged_counts
