"""Turns for a reply, whose finished items are encoded as they are read.

That happens in the worker thread, one item at a time. The event loop is left only to join the
texts, and no item is kept both as an object and as text.
"""

from typing import cast

import attrs

from treadle.text import codec
from treadle_core.values.history import item_as_cut_off
from treadle_core.values.ids import ItemId
from treadle_core.values.items import Item, Turn
from treadle_core.values.records import ItemCompleted, Record


@attrs.frozen
class _Sealed:
    """Stands in for an item. A history, and the live updates to one, ask only for its id."""

    id: ItemId
    json: codec.Raw


def seal_item(item: Item) -> Item:
    """The result is fit only for `item_for_wire`. Work that is still open is left as it is."""
    if item_as_cut_off(item) is not item:
        return item
    return cast(Item, _Sealed(item.id, codec.Raw(codec.encode(item))))


def seal(record: Record) -> Record:
    """For a history whose turns go through `turn_for_wire`."""
    if not isinstance(record, ItemCompleted):
        return record
    return ItemCompleted(turn_id=record.turn_id, item=seal_item(record.item), at_ms=record.at_ms)


def item_for_wire(item: object) -> object:
    return item.json if isinstance(item, _Sealed) else item


def turn_for_wire(turn: Turn) -> object:
    return codec.fields_of(turn) | {"items": list(map(item_for_wire, turn.items))}
