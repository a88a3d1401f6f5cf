"""What the model sees: a conversation's entries, in no provider's format.

This is a second vocabulary beside `items`, because call ids and opaque reasoning cannot be rebuilt
from what clients are shown. Entries are stored, so the rule on fields in `items` holds here too.
"""

from typing import Literal, TypeAlias

import attrs

from treadle_core.values.ids import CallId
from treadle_core.values.items import Phase


@attrs.frozen(kw_only=True)
class Text:
    type: Literal["text"] = "text"
    text: str


@attrs.frozen(kw_only=True)
class Image:
    type: Literal["image"] = "image"
    url: str  # usually a data: URL


Part: TypeAlias = Text | Image


@attrs.frozen(kw_only=True)
class Message:
    type: Literal["message"] = "message"
    role: Literal["user", "assistant", "developer"]
    content: tuple[Part, ...]
    phase: Phase | None = None
    from_host: bool = False  # in the user's role, but written by treadle


@attrs.frozen(kw_only=True)
class Thought:
    type: Literal["thought"] = "thought"
    summary: tuple[str, ...] = ()
    content: tuple[str, ...] = ()
    # A provider's own proof of this reasoning, which only `origin` can read back.
    id: str | None = None
    opaque: str | None = None
    origin: str | None = None
    # A checksum of the request that led to it, if the proof holds only after that very request.
    prefix: int | None = None


@attrs.frozen(kw_only=True)
class ToolCall:
    type: Literal["call"] = "call"
    call_id: CallId
    name: str
    namespace: str | None = None
    arguments: str  # JSON as the model wrote it, so perhaps broken; or free text
    free_text: bool = False
    # What the provider attached to the call, such as a signature. Only `origin` gets it back.
    opaque: str | None = None
    origin: str | None = None


@attrs.frozen(kw_only=True)
class ToolResult:
    type: Literal["result"] = "result"
    call_id: CallId
    content: tuple[Part, ...]
    free_text: bool = False  # as in its call
    failed: bool = False


Entry: TypeAlias = Message | Thought | ToolCall | ToolResult


def text_of(content: tuple[Part, ...]) -> str:
    return "".join(part.text for part in content if isinstance(part, Text))


def user_says(text: str) -> Message:
    return Message(role="user", content=(Text(text=text),))


def host_says(text: str) -> Message:
    """A note from treadle. It takes the user's role, which every provider accepts anywhere."""
    return Message(role="user", content=(Text(text=text),), from_host=True)


def result_of(
    call: ToolCall, output: str | tuple[Part, ...], *, failed: bool = False
) -> ToolResult:
    content = (Text(text=output),) if isinstance(output, str) else output
    return ToolResult(
        call_id=call.call_id, content=content, free_text=call.free_text, failed=failed
    )
