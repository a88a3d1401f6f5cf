"""Turns for a reply, whose finished items are JSON from the moment they are read.

Most are cut straight out of their rows, and the others are encoded in the worker thread. The event
loop is left only to join the texts, and no item is kept both as an object and as text.
"""

from typing import cast

import attrs

from treadle.text import codec, shapes
from treadle_core.values.history import item_as_cut_off
from treadle_core.values.ids import ItemId
from treadle_core.values.items import Item, Turn
from treadle_core.values.records import ItemCompleted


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


def cut_from(body: bytes) -> ItemCompleted | None:
    """A row's record with its item sealed. None if it must be decoded, as a damaged one must."""
    found = shapes.view(body, ItemCompleted)
    if found is None or getattr(found.item, "status", None) == "inProgress":
        return None
    item = cast(Item, _Sealed(found.item.id, codec.members(body)["item"]))
    return ItemCompleted(turn_id=found.turn_id, item=item, at_ms=found.at_ms)


def item_for_wire(item: object) -> object:
    return item.json if isinstance(item, _Sealed) else item


def turn_for_wire(turn: Turn) -> object:
    return codec.fields_of(turn) | {"items": list(map(item_for_wire, turn.items))}
