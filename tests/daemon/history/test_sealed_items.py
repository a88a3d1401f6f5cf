"""A stored item that is sent on undecoded reads just as if it had been decoded, damaged or not."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from treadle.store import replay, sealed
from treadle.text import codec
from treadle_core.values.history import item_as_cut_off
from treadle_core.values.records import ItemCompleted

STORE = Path(__file__).parents[1] / "storage" / "formats" / "store-1.sql"  # has each kind of item
ODD = [None, True, 7, 2**63, -(2**63), 1.5, float("inf"), "", "inProgress", "\ud800", [], [1], {}]


def completed_rows():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(STORE.read_text())
        rows = db.execute("SELECT CAST(body AS BLOB) FROM records WHERE kind = 'item'")
        records = [replay.decode("item", body) for (body,) in rows]
    return [codec.encode(record) for record in records if isinstance(record, ItemCompleted)]


def changed(value):
    """Each way of changing one place in it."""
    yield from ODD
    if isinstance(value, dict):
        yield value | {"unknown": 1}
        for key, inner in value.items():
            yield {name: each for name, each in value.items() if name != key}
            yield from (value | {key: other} for other in changed(inner))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from ([*value[:at], other, *value[at + 1 :]] for other in changed(inner))


def sent(decoder, body):
    try:
        record = decoder("item", body)
    except (ValueError, KeyError):
        return "unreadable"
    text = codec.encode(sealed.item_for_wire(item_as_cut_off(record.item)))
    return record.turn_id, record.item.id, json.loads(text), b"\n" in text


@pytest.mark.parametrize(
    "body", completed_rows(), ids=lambda body: json.loads(body)["item"]["type"]
)
def test_a_sealed_item_is_what_decoding_would_give(body):
    assert sealed.cut_from(body) or b'"inProgress"' in body
    fields = json.loads(body)
    bodies = [body, body[:-1], body.replace(b"e", b"\xff"), json.dumps(fields, indent=1).encode()]
    for each in (*bodies, *(json.dumps(other).encode() for other in changed(fields))):
        assert sent(replay.decode_sealed, each) == sent(replay.decode, each), each
