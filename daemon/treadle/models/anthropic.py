"""Anthropic's Messages API: roles alternate, starting and ending with the user's."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator

import attrs

from treadle.models.dialect import Dialect, Emit, Options, Reader, stopped_early
from treadle.models.failures import Rejection
from treadle.models.toolbox import (
    KEPT_ENCODINGS,
    Toolbox,
    flat_name,
    object_arguments,
    object_schema,
)
from treadle.models.transcript import Transcriber, split_preamble, with_arrays
from treadle.text import codec
from treadle.text.lenient import Object, count, obj, text
from treadle_core.ports import Fragment, ModelRequest, ModelResponse, ToolSpec
from treadle_core.values.entries import Entry, Message, Part, Text, Thought, ToolCall
from treadle_core.values.items import Tokens

PATH = "messages"

DEFAULT_MAX_OUTPUT_TOKENS = 32_000  # the API demands a figure
MIN_THINKING_TOKENS = 1024

_EFFORTS = {"minimal": "low", "xhigh": "high"}  # Codex's names that not every model here knows
_THINKING_SHARES = {"low": 0.125, "medium": 0.25, "high": 0.5}  # of the output limit
_REDACTED = "redacted_thinking"  # a block's type, and the `id` of the thought made from it
_CACHE_UP_TO_HERE = ',"cache_control":{"type":"ephemeral"}}'
_GO_ON = ("user", codec.dumps({"type": "text", "text": "Continue."}))
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")


def encode(request: ModelRequest, toolbox: Toolbox, options: Options, dialect: Dialect) -> str:
    system, entries = split_preamble(request)
    max_tokens = options.max_output_tokens or DEFAULT_MAX_OUTPUT_TOKENS
    thinking, output_config = _thinking(options.effort, max_tokens, dialect)
    if request.output_schema is not None:
        output_config["format"] = {"type": "json_schema", "schema": request.output_schema}
    tools = [_tool(name, spec) for name, spec in toolbox.by_flat_name.items()]
    fields = {
        "model": options.model,
        "stream": True,
        "max_tokens": max_tokens,
        "system": system or None,
        "thinking": thinking,
        "output_config": output_config or None,
    }
    messages = _messages(_transcriber.pieces(entries, dialect))
    return with_arrays(fields, tools=tools or None, messages=messages)


@functools.lru_cache(KEPT_ENCODINGS)
def _tool(name: str, spec: ToolSpec) -> str:
    described = {"name": name, "description": spec.description}
    return codec.dumps({**described, "input_schema": object_schema(spec)})


def _thinking(
    effort: str | None, max_tokens: int, dialect: Dialect
) -> tuple[Object | None, dict[str, object]]:
    if effort is None or effort == "none" or "reasoning" in dialect.lacks:
        return None, {}
    effort = _EFFORTS.get(effort, effort)
    if "adaptive_thinking" not in dialect.lacks:
        return {"type": "adaptive"}, {"effort": effort}
    budget = max(int(max_tokens * _THINKING_SHARES.get(effort, 0.5)), MIN_THINKING_TOKENS)
    return {"type": "enabled", "budget_tokens": budget} if budget < max_tokens else None, {}


def _messages(pieces: Iterable[tuple[str, str]]) -> Iterator[str]:
    blocks = list(pieces)
    if not blocks or blocks[0][0] != "user":
        blocks.insert(0, _GO_ON)
    if blocks[-1][0] != "user":
        blocks.append(_GO_ON)
    blocks[-1] = ("user", blocks[-1][1].removesuffix("}") + _CACHE_UP_TO_HERE)
    for role, run in itertools.groupby(blocks, key=lambda block: block[0]):
        yield f'{{"role":"{role}","content":[{",".join([encoded for _, encoded in run])}]}}'


def _encode_entry(entry: Entry, dialect: Dialect) -> tuple[str, str] | None:
    """The role, and the entry's content blocks with commas between them."""
    role = "assistant"
    blocks: list[Object]
    if isinstance(entry, Thought):
        blocks = [_thinking_block(entry)] if entry.opaque else []
    elif isinstance(entry, ToolCall):
        use = {"id": entry.call_id, "name": flat_name(entry)}
        blocks = [{"type": "tool_use", **use, "input": codec.loads(object_arguments(entry))}]
    elif isinstance(entry, Message):
        role = "assistant" if entry.role == "assistant" else "user"
        blocks = _blocks(entry.content)
    else:
        role = "user"
        content = _blocks(entry.content) or "(no output)"
        result = {"tool_use_id": entry.call_id, "content": content, "is_error": entry.failed}
        blocks = [{"type": "tool_result", **result}]
    return (role, codec.dumps(blocks)[1:-1]) if blocks else None


def _thinking_block(thought: Thought) -> Object:
    if thought.id == _REDACTED:
        return {"type": _REDACTED, "data": thought.opaque}
    return {"type": "thinking", "thinking": "".join(thought.summary), "signature": thought.opaque}


def _blocks(content: Iterable[Part]) -> list[Object]:
    blocks: list[Object] = []
    for part in content:
        if isinstance(part, Text):
            if part.text.strip():  # a blank block is refused
                blocks.append({"type": "text", "text": part.text})
        elif inline := _DATA_URL.match(part.url):
            source = {"type": "base64", "media_type": inline[1], "data": part.url[inline.end() :]}
            blocks.append({"type": "image", "source": source})
        else:
            blocks.append({"type": "image", "source": {"type": "url", "url": part.url}})
    return blocks


_transcriber = Transcriber(_encode_entry)


def reader(toolbox: Toolbox, origin: str, emit: Emit) -> Reader:
    return _Reader(toolbox, origin, emit)


@attrs.define
class _Block:
    start: Object
    pieces: list[str] = attrs.Factory(list)
    signature: str = ""


class _Reader:
    def __init__(self, toolbox: Toolbox, origin: str, emit: Emit) -> None:
        self._toolbox, self._origin, self._emit = toolbox, origin, emit
        self._id = ""
        self._usage: dict[str, int] = {}
        self._stop_reason = ""
        self._open: dict[int, _Block] = {}
        self.complete = False

    def feed(self, event: Object) -> bool:
        index = count(event.get("index"))
        match event.get("type"):
            case "content_block_delta" if index in self._open:
                self._extend(self._open[index], obj(event.get("delta")))
            case "content_block_start":
                block = self._open[index] = _Block(obj(event.get("content_block")))
                self._extend(block, block.start)
            case "content_block_stop" if index in self._open:
                self._close(self._open.pop(index))
            case "message_start":
                self._id = text(obj(event.get("message")).get("id"))
                self._count(obj(event.get("message")))
            case "message_delta":
                self._stop_reason = text(obj(event.get("delta")).get("stop_reason"))
                self.complete = bool(self._stop_reason)
                self._count(event)
            case "message_stop":
                self.complete = True
                return True
            case "error":
                raise Rejection(event)
            case None if event.get("error"):
                raise Rejection(event)
        return False

    def _count(self, holder: Object) -> None:
        self._usage |= {name: n for name, v in obj(holder.get("usage")).items() if (n := count(v))}

    def _extend(self, block: _Block, delta: Object) -> None:
        if piece := text(delta.get("text")):
            self._emit(Fragment("message", piece))
        elif piece := text(delta.get("thinking")):
            self._emit(Fragment("summary", piece))
        block.pieces.append(piece or text(delta.get("partial_json")))
        block.signature += text(delta.get("signature"))

    def _close(self, block: _Block) -> None:
        whole, start = "".join(block.pieces), block.start
        match start.get("type"):
            case "text" if whole:
                self._emit(Message(role="assistant", content=(Text(text=whole),)))
            case "thinking":
                summary = (whole,) if whole else ()
                signature = block.signature or None
                self._emit(Thought(summary=summary, opaque=signature, origin=self._origin))
            case "redacted_thinking":
                opaque = text(start.get("data"))
                self._emit(Thought(id=_REDACTED, opaque=opaque, origin=self._origin))
            case "tool_use":
                call_id, name = text(start.get("id")), text(start.get("name"))
                arguments = whole or codec.dumps(obj(start.get("input")))
                self._emit(self._toolbox.call(call_id, name, arguments))

    def finish(self) -> ModelResponse:
        for block in self._open.values():
            self._close(block)
        if self._stop_reason in ("max_tokens", "refusal", "model_context_window_exceeded"):
            self._emit(stopped_early(self._stop_reason))
        usage = self._usage
        cached = usage.get("cache_read_input_tokens", 0)
        read = usage.get("input_tokens", 0) + usage.get("cache_creation_input_tokens", 0) + cached
        written = usage.get("output_tokens", 0)
        tokens = Tokens(
            input_tokens=read,
            cached_input_tokens=cached,
            output_tokens=written,
            total_tokens=read + written,
        )
        return ModelResponse(id=self._id or None, tokens=tokens)
