"""The compiled JSON libraries give what the standard library would, whatever the value."""

import json
import tracemalloc
from collections.abc import Mapping

import attrs
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from treadle.text import codec

TEXTS = st.text(st.sampled_from('\\"u\0\n\x7fé\u2028😀') | st.characters(exclude_categories=()))
EXACT = st.none() | st.booleans() | st.integers() | TEXTS


def nested(leaves):
    return st.recursive(
        leaves, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8
    )


@attrs.frozen
class Row:
    long_name: object


@given(nested(EXACT))
@example([2**64, "\ud800"])
@example('\\"é\\\\u00e9\\')
def test_a_value_is_written_as_older_stores_hold_it(value):
    assert codec.dumps(value) == json.dumps(value, separators=(",", ":"))


@given(nested(EXACT | st.floats(allow_nan=False, allow_infinity=False)), st.booleans())
@example([10**30 + 1, -(2**63) - 1], True)
@example("\ud800", True)
def test_text_is_read_as_the_standard_library_reads_it(value, escaped):
    text = json.dumps(value, ensure_ascii=escaped)
    assert repr(codec.loads(text)) == repr(json.loads(text))
    assert repr(codec.loads(codec.encode(value))) == repr(json.loads(json.dumps(value)))


@pytest.mark.parametrize(
    "text", ["NaN", "1e999", "[1,]", "", b'"\xff"', "[" * 5000 + "]" * 5000], ids=range(6)
)
def test_what_is_not_json_is_refused(text):
    with pytest.raises(codec.DecodeError):
        codec.loads(text)


@pytest.mark.parametrize("beside", ["plain", "é", "\ud800", 10**30], ids=ascii)
@pytest.mark.parametrize("ready", ['{"a":["\\u00fc\\n"]}', b'{"a":["\\u00fc\\n"]}'])
def test_ready_made_json_is_spliced_in(ready, beside):
    written = codec.encode([Row(codec.Raw(ready)), beside])
    assert written.isascii()
    assert json.loads(written) == [{"longName": {"a": ["ü\n"]}}, beside]


@pytest.mark.parametrize("inner", ['[1,{"b":2}]', '"\\ud800"'])
def test_an_objects_members_can_be_left_unparsed(inner):
    found = codec.members(f'{{"a":{inner},"b":null}}')
    assert {name: bytes(raw) for name, raw in found.items()} == {"a": inner.encode(), "b": b"null"}


def test_a_field_that_was_left_out_cannot_be_written():
    with pytest.raises(attrs.exceptions.NotAnAttrsClassError):
        codec.encode(Row(codec.ABSENT))


def test_ready_made_json_keeps_its_order_and_is_not_copied():
    one, two = codec.Raw(b"1"), codec.Raw(b"2")
    parts = codec.encode_in_parts({"é": one, "b": [Row(two)]})
    assert b"".join(parts) == b'{"\\u00e9":1,"b":[{"longName":2}]}'
    assert parts[1] is one and parts[3] is two


@pytest.mark.parametrize(
    ("kind", "value", "place"),
    [
        (tuple[Row, ...], [{"longName": 1}, *[{}] * 50_000], "[1]"),
        (Mapping[str, Row], {str(n): {} for n in range(50_000)}, "['0']"),
    ],
    ids=["array", "object"],
)
def test_decoding_stops_at_the_first_of_many_bad_elements(kind, value, place):
    tracemalloc.start()
    try:
        with pytest.raises(codec.DecodeError) as caught:
            codec.structure(value, kind)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert str(caught.value) == f"missing field `{place}.longName`"
    assert peak < 5_000_000  # an error for each would take 200 MB
