"""Label lookup."""

from app.tables.vocabulary import MISSING_CODE, UNKNOWN_CODE, Vocabulary


def test_lookup_matches_full_width_letters_and_midnight_timestamps():
    vocabulary = Vocabulary({"EU": 0, "2026-01-31": 1})
    assert vocabulary.get_codes(["ＥＵ", "2026-01-31T00:00:00"]) == [0, 1]


def test_lookup_distinguishes_missing_from_unknown_labels():
    assert Vocabulary({"NA": 0}).get_codes(["NA", "N/A", "EU"]) == [0, MISSING_CODE, UNKNOWN_CODE]
