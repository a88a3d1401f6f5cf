"""Shows a tool call that failed before it had an item, which a user would otherwise never see."""

import contextlib
import contextvars
from collections.abc import Iterator

from treadle_core.values.entries import ToolCall
from treadle_core.values.ids import ItemId
from treadle_core.values.items import DynamicText, DynamicToolCall

_SHOWN_CHARACTERS = 2000

# Calls run side by side, so each keeps its own list.
_started: contextvars.ContextVar[list[ItemId]] = contextvars.ContextVar("items_of_call")


@contextlib.contextmanager
def noting_items() -> Iterator[list[ItemId]]:
    """The items that this task starts meanwhile."""
    token = _started.set([])
    try:
        yield _started.get()
    finally:
        _started.reset(token)


def note_item(item_id: ItemId) -> None:
    _started.get([]).append(item_id)


def show_no_item() -> None:
    """For a call that the user's own rule or hook refuses, of which clients expect no item."""
    note_item(ItemId(""))


def refusal_item(item_id: ItemId, call: ToolCall, reason: str) -> DynamicToolCall:
    """The one item of the protocol that can stand for any tool. The arguments are the raw text."""
    return DynamicToolCall(
        id=item_id,
        tool=call.name,
        namespace=call.namespace,
        arguments=call.arguments[:_SHOWN_CHARACTERS],
        status="failed",
        success=False,
        content_items=(DynamicText(text=reason[:_SHOWN_CHARACTERS]),),
    )
