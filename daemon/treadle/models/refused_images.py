"""Images that a server would not take. Left in a history, one would fail every later request."""

import weakref

import attrs

from treadle_core.ports import ModelRequest
from treadle_core.values.entries import Entry, Image, Message, Text, ToolResult

_NOTE = Text(text="[An image is left out here: the provider refused it, or another beside it.]")


class RefusedImages:
    def __init__(self) -> None:
        # By identity, so that a sound image that was blamed with the rest can be shown again.
        self._images: weakref.WeakValueDictionary[int, Image] = weakref.WeakValueDictionary()

    def blame(self, request: ModelRequest) -> bool:
        """Refuse all its images, as servers seldom say which they mean. False if it has none."""
        images = {
            id(part): part
            for entry in request.entries
            if isinstance(entry, Message | ToolResult)
            for part in entry.content
            if isinstance(part, Image)
        }
        self._images.update(images)
        return bool(images)

    def left_out_of(self, request: ModelRequest) -> ModelRequest:
        if not (refused := set(self._images)):
            return request
        return attrs.evolve(request, entries=[_without(refused, each) for each in request.entries])


def _without(refused: set[int], entry: Entry) -> Entry:
    if not isinstance(entry, Message | ToolResult) or refused.isdisjoint(map(id, entry.content)):
        return entry
    content = tuple(_NOTE if id(part) in refused else part for part in entry.content)
    return attrs.evolve(entry, content=content)
