"""Values are counted as a parser would find them, wherever the text is sliced."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.text import json_size

TEXTS = st.text('\\",[{é')
VALUES = st.recursive(
    st.integers(0, 9) | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=10,
)


def count(value):
    if not isinstance(value, list | dict):
        return 1
    return 1 + (sum(map(count, value.values() if isinstance(value, dict) else value)) or 1)


@given(VALUES, st.integers(1, 9), st.booleans())
def test_the_count_is_exact(value, slice_size, as_bytes):
    text = json.dumps(value, ensure_ascii=False)
    given = text.encode() if as_bytes else text
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_size, "_SLICE", slice_size)
        assert json_size.has_more_values(given, count(value) - 1)
        assert not json_size.has_more_values(given, count(value))
