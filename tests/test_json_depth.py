"""The limit on the nesting depth of JSON."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.config import get_settings
from app.exceptions import InvalidInputError
from app.json_depth import check_json_depth

MAX_DEPTH = get_settings().max_json_depth


@settings(derandomize=True, deadline=None)
@given(
    depth=st.integers(0, 2 * MAX_DEPTH),
    text=st.text('[]{}"\\a', max_size=80),
    use_objects=st.booleans(),
)
def test_depth_ignores_brackets_inside_strings(depth, text, use_objects):
    value = text
    for _ in range(depth):
        value = {text: value} if use_objects else [text, value, text]
    body = json.dumps(value).encode()
    if depth <= MAX_DEPTH:
        check_json_depth(body)
    else:
        with pytest.raises(InvalidInputError, match=rf"\b{depth}\b"):
            check_json_depth(body)
