"""A thread's history as one model can take it, whichever models wrote it.

Every request resends the whole history, so each entry is encoded once, and that text is kept for as
long as the entry lives. The formats then only join texts.
"""

import collections
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import attrs

from treadle.models.dialect import Dialect
from treadle.models.toolbox import flat_name, identifier
from treadle.text import codec
from treadle_core.ports import ModelRequest
from treadle_core.values.entries import (
    Entry,
    Image,
    Message,
    Text,
    Thought,
    ToolCall,
    ToolResult,
    text_of,
)
from treadle_core.values.ids import CallId

Piece = TypeVar("Piece")

MAX_CALL_ID_CHARS = 40  # OpenAI's Chat Completions, the strictest

_NO_IMAGE = Text(text="[An image is left out here, because this model cannot see images.]")


class Transcriber(Generic[Piece]):
    """Remembers what `encode` made of each entry; None leaves the entry out."""

    def __init__(self, encode: Callable[[Entry, Dialect], Piece | None]) -> None:
        self._encode = encode
        # By identity, since hashing an entry would cost a good part of encoding it.
        self._known: dict[int, tuple[object, Dialect, str | None, Piece | None]] = {}

    def __len__(self) -> int:
        return len(self._known)

    def pieces(self, entries: Iterable[Entry], dialect: Dialect) -> Iterator[Piece]:
        for entry, call_id in _with_unique_call_ids(_in_call_order(_answered(entries))):
            known = self._known.get(id(entry))
            if known and known[2] == call_id and (known[1] is dialect or known[1] == dialect):
                piece = known[3]
            else:
                piece = self._learn(entry, dialect, call_id)
            if piece is not None:
                yield piece

    def _learn(self, entry: Entry, dialect: Dialect, call_id: str | None) -> Piece | None:
        adapted = _adapt(entry, dialect, call_id)
        piece = None if adapted is None else self._encode(adapted, dialect)
        key = id(entry)
        forget = weakref.ref(entry, lambda _: self._known.pop(key, None))
        self._known[key] = (forget, dialect, call_id, piece)
        return piece


def _answered(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Less any thoughts that led to nothing, as at the output limit, which providers refuse."""
    thoughts: list[Thought] = []
    for entry in entries:
        if isinstance(entry, Thought):
            thoughts.append(entry)
            continue
        if thoughts:
            is_answer = isinstance(entry, Message) and entry.role == "assistant"
            yield from thoughts if is_answer or isinstance(entry, ToolCall) else ()
            thoughts.clear()
        yield entry


def _in_call_order(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Results are kept as their calls finish, but many chat templates pair them by position."""
    positions: dict[CallId, int] = {}
    results: list[ToolResult] = []
    for position, entry in enumerate(itertools.chain(entries, [None])):
        if isinstance(entry, ToolResult):
            results.append(entry)
            continue
        if results:
            yield from sorted(results, key=lambda result: positions.get(result.call_id, 0))
            results.clear()
        if isinstance(entry, ToolCall):
            positions[entry.call_id] = position
        if entry is not None:
            yield entry


def _with_unique_call_ids(entries: Iterable[Entry]) -> Iterator[tuple[Entry, str | None]]:
    """Some servers number their calls afresh in each response, and others refuse a repeat."""
    calls: dict[str, int] = collections.defaultdict(int)
    results: dict[str, int] = collections.defaultdict(int)
    for entry in entries:
        if isinstance(entry, (ToolCall, ToolResult)):
            seen = calls if isinstance(entry, ToolCall) else results
            repeats = seen[entry.call_id]
            seen[entry.call_id] = repeats + 1
            yield entry, f"{entry.call_id}#{repeats}" if repeats else entry.call_id
        else:
            yield entry, None


def _adapt(entry: Entry, dialect: Dialect, call_id: str | None) -> Entry | None:
    if isinstance(entry, Thought):
        readable = entry.origin == dialect.origin and "old_thoughts" not in dialect.lacks
        return entry if readable else None
    if "images" in dialect.lacks and not isinstance(entry, ToolCall):
        content = tuple(_NO_IMAGE if isinstance(part, Image) else part for part in entry.content)
        entry = attrs.evolve(entry, content=content)
    if isinstance(entry, Message):
        return entry
    if "tools" in dialect.lacks:
        return _narrate(entry)
    return attrs.evolve(entry, call_id=CallId(identifier(call_id or "", MAX_CALL_ID_CHARS)))


def _narrate(entry: ToolCall | ToolResult) -> Message:
    if isinstance(entry, ToolCall):
        said = Text(text=f"[Called {flat_name(entry)} with: {entry.arguments}]")
        return Message(role="assistant", content=(said,))
    return Message(role="user", content=(Text(text="[The call's result:]\n"), *entry.content))


def split_preamble(request: ModelRequest) -> tuple[str, Sequence[Entry]]:
    """The one system prompt that most formats allow, and the entries that follow it."""
    texts = [request.instructions]
    for entry in request.entries:
        if not (isinstance(entry, Message) and entry.role == "developer"):
            break
        texts.append(text_of(entry.content))
    rest = list(itertools.islice(request.entries, len(texts) - 1, None))
    return "\n\n".join(filter(None, texts)), rest


def with_arrays(fields: Mapping[str, object], **arrays: Iterable[str] | None) -> str:
    """A JSON object of `fields` and of arrays of texts already encoded, less any that are None."""
    head = codec.dumps({key: value for key, value in fields.items() if value is not None})
    rest = (f',"{name}":[{",".join(texts)}]' for name, texts in arrays.items() if texts is not None)
    return "".join([head[:-1], *rest, "}"])
