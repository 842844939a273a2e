"""Decoding JSON arrays into NumPy arrays, at several chunk sizes."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.api.parsing import json_array_decoder
from app.api.parsing.json_arrays import parse_with_arrays
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.scoring import EncodedLabels

NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**25), 10**25)
LABELS = st.text('a[]{},"\\é ', max_size=80) | st.booleans() | st.integers(2, 9)


@pytest.fixture(autouse=True, scope="module", params=[7, 200, json_array_decoder._CHUNK_BYTES])
def chunk_bytes(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_array_decoder, "_CHUNK_BYTES", request.param)
        yield


def generate_arrays(values):
    """Return a strategy for flat lists and for matrices of `values`."""

    def generate_matrices(column_count):
        rows = st.lists(values, min_size=column_count, max_size=column_count)
        return st.lists(rows, min_size=1, max_size=5)

    return st.lists(values, min_size=1) | st.integers(1, 20).flatmap(generate_matrices)


def parse_to_lists(text):
    document, arrays = parse_with_arrays(text.encode(), ["p", "data.x"], ["y"])
    for path, values in arrays.items():
        if isinstance(values, EncodedLabels):
            arrays[path] = np.array(values.labels, object)[values.codes]
    return document, {path: values.tolist() for path, values in arrays.items()}


@pytest.mark.slow
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(generate_arrays(LABELS), generate_arrays(NUMBERS), LABELS, st.sampled_from([None, 0, 3]))
def test_valid_json_matches_standard_library(labels, numbers, other_label, indent):
    other = {"p": [other_label], "nested": {"y": [1]}}
    original = {"other": other, "y": labels, "data": {"x": numbers, "p": 1}, "p": numbers}
    document, arrays = parse_to_lists(json.dumps(original, indent=indent))
    assert document == {"other": other, "y": [], "data": {"x": [], "p": 1}, "p": []}
    floats = np.array(numbers, float).tolist()
    assert arrays == {"y": labels, "p": floats, "data.x": floats}


def test_mutated_json_is_rejected_or_matches_standard_library():
    rng = np.random.default_rng(0)
    original = '{"y": ["a", "b,]", 1, true], "k": {"a": [1]}, "p": [[1, 2.5], [3e2, -4], [5, 6]]}'
    accepted_count = 0
    for _ in range(1500):
        text = original
        for index in rng.integers(0, len(original), rng.integers(1, 3)):
            insertion = rng.choice(["", *'[]{},":1 \\'])
            text = text[:index] + insertion + text[index + rng.integers(2) :]
        try:
            document, arrays = parse_to_lists(text)
        except InvalidInputError:
            continue
        assert document | arrays == json.loads(text)
        accepted_count += 1
    assert 100 < accepted_count < 1000


@pytest.mark.parametrize(
    "value", ["NaN", "Infinity", "-Infinity", "1e999", "null", '"1"', "true", "01"]
)
@pytest.mark.parametrize("row_index", [0, 150, 299])
def test_invalid_number_error_has_index_and_value(value, row_index):
    for valid_row, invalid_row, location in (
        ("1.5", value, f"p[{row_index}]"),
        ("[1, 2, 3]", f"[1, {value}, 3]", f"p[{row_index}][1]"),
    ):
        rows = [valid_row] * 300
        rows[row_index] = invalid_row
        with pytest.raises(InvalidInputError) as caught:
            parse_to_lists('{"p": [' + ", ".join(rows) + "]}")
        assert caught.value.code == "invalid_number"
        assert f"{location} is {value}," in caught.value.detail


@pytest.mark.parametrize(
    ("text", "codes", "fragments"),
    [
        ("[]", ["empty_array"], ["p "]),
        ("[[]]", ["empty_array"], ["p[0]"]),
        ("[[1], []]", ["empty_array"], ["p[1]"]),
        ("[[1, 2], [3], [4, 5, 6]]", ["ragged_array"], ["p[1]", "of 1", "p[0]", "of 2"]),
        ("[[1, 2], 3, 4]", ["ragged_array"], ["p[1] is a scalar"]),
        ("[1, [2]]", ["ragged_array"], ["p[1]", "of 1", "p[0] is a scalar"]),
        ("[1, 2, 3, 4, 5, 6, [7]]", ["ragged_array"], ["p[6]", "of 1"]),
        ("[[1], [[2]]]", ["ragged_array"], ["p[1]", "nested"]),
        pytest.param("[" * 5000 + "]" * 5000, ["ragged_array"], ["p[0]", "nested"], id="deep"),
        ('[1, {"a": 1}]', ["invalid_number"], ["p[1]", '{"a":1}']),
        # The code depends on whether a chunk ends at the comma.
        ("[1234567,]", ["invalid_json", "invalid_number"], ["p[1]", "missing"]),
        ("[1, 2", ["invalid_json"], ["bracket"]),
        ('[1], "\\u0070": [2]', ["invalid_request"], ["'p'", "duplicate"]),
        ("[1],", ["invalid_json"], ["line 1"]),
    ],
)
def test_malformed_array_error_has_code_and_index(text, codes, fragments):
    with pytest.raises(InvalidInputError) as caught:
        parse_to_lists('{"p": ' + text + "}")
    assert caught.value.code in codes
    for fragment in fragments:
        assert fragment in caught.value.detail


def test_row_above_column_limit_is_rejected():
    with pytest.raises(LimitExceededError, match="TALWEG_MAX_COLUMNS"):
        parse_to_lists(json.dumps({"p": [[1] * 20_001]}))
