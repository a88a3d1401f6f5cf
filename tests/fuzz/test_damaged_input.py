"""The fuzz targets on damaged copies of their seeds, the same ones at every run."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.targets import SEEDS

SPLINTERS = [b"null", b"[]", b"{}", b"-1", b"1e999", b'"\\ud83d"', b"\n", b"\r\n", b"\xff", b'"']


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(data=st.data())
def test_damaged_input_is_read_or_refused(target, data):
    damaged = bytearray(data.draw(st.sampled_from(SEEDS[target])))
    for _ in range(data.draw(st.integers(0, 3))):
        start = data.draw(st.integers(0, len(damaged)))
        end = start + data.draw(st.integers(0, 12))
        damaged[start:end] = data.draw(st.sampled_from(SPLINTERS) | st.binary(max_size=4))
    target(bytes(damaged))
