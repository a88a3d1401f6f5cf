"""The Chat Completions API, as OpenAI and nearly every local server speak it.

Many chat templates insist on one system message, and on roles that alternate after it. So
neighbouring entries of one role are joined, and a later developer message takes the user's role.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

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
from treadle.text.lenient import Object, count, obj, objects, parse, text
from treadle_core.ports import Fragment, ModelRequest, ModelResponse, ToolSpec
from treadle_core.values.entries import Entry, Image, Message, Text, Thought, ToolCall
from treadle_core.values.items import Tokens

PATH = "chat/completions"

# No standard names the field for reasoning. A thought's `id` keeps the one that it came in.
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_BLOCK_KEYS = ("type", "index")


def encode(request: ModelRequest, toolbox: Toolbox, options: Options, dialect: Dialect) -> str:
    limit = "max_completion_tokens" if "max_tokens" in dialect.lacks else "max_tokens"
    fields: dict[str, object] = {
        "model": options.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "reasoning_effort": None if "reasoning" in dialect.lacks else options.effort,
        limit: options.max_output_tokens,
    }
    if request.output_schema is not None:
        schema = {"name": "output", "strict": True, "schema": request.output_schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    if tools := [_function(name, spec) for name, spec in toolbox.by_flat_name.items()]:
        fields["parallel_tool_calls"] = True
    system, entries = split_preamble(request)
    opening = [codec.dumps({"role": "system", "content": system})] if system else []
    messages = _messages(_transcriber.pieces(entries, dialect))
    return with_arrays(fields, tools=tools or None, messages=[*opening, *messages])


@functools.lru_cache(KEPT_ENCODINGS)
def _function(name: str, spec: ToolSpec) -> str:
    described = {"name": name, "description": spec.description, "parameters": object_schema(spec)}
    return codec.dumps({"type": "function", "function": described})


class _Piece(NamedTuple):
    """An entry's share of a message. All but the role is JSON text."""

    role: str
    words: str = ""  # a string without its quotes, so that several can be joined
    images: tuple[str, ...] = ()
    call: str = ""
    reasoning: str = ""  # fields of an object, without the braces
    result: str = ""  # a whole message


def _encode_entry(entry: Entry, dialect: Dialect) -> _Piece | None:
    if isinstance(entry, Thought):
        fields: dict[str, object] = {entry.id: "".join(entry.content)} if entry.id else {}
        if entry.opaque:
            fields["reasoning_details"] = parse(entry.opaque)
        return _Piece("assistant", reasoning=codec.dumps(fields)[1:-1])
    if isinstance(entry, ToolCall):
        function = {"name": flat_name(entry), "arguments": object_arguments(entry)}
        call = {"id": entry.call_id, "type": "function", "function": function}
        return _Piece("assistant", call=codec.dumps(call))
    words = "\n".join(part.text for part in entry.content if isinstance(part, Text))
    images = tuple(
        codec.dumps({"type": "image_url", "image_url": {"url": part.url}})
        for part in entry.content
        if isinstance(part, Image)
    )
    if isinstance(entry, Message):
        role = "assistant" if entry.role == "assistant" else "user"
        return _Piece(role, codec.dumps(words)[1:-1], images) if words or images else None
    # Only a user's message can hold images, so a result's follow it in one.
    words += "\n[The images are in the next message.]" if images else ""
    result = {"role": "tool", "tool_call_id": entry.call_id, "content": words}
    return _Piece("user", images=images, result=codec.dumps(result))


_transcriber = Transcriber(_encode_entry)


def _messages(pieces: Iterable[_Piece]) -> Iterator[str]:
    for role, group in itertools.groupby(pieces, key=lambda piece: piece.role):
        run = list(group)
        words = r"\n\n".join([piece.words for piece in run if piece.words])
        if role == "assistant":
            yield _assistant_message(words, run)
            continue
        yield from (piece.result for piece in run if piece.result)
        if images := [image for piece in run for image in piece.images]:
            parts = [f'{{"type":"text","text":"{words}"}}'] if words else []
            yield with_arrays({"role": "user"}, content=parts + images)
        elif words:
            yield f'{{"role":"user","content":"{words}"}}'


def _assistant_message(words: str, run: list[_Piece]) -> str:
    fields = ['"role":"assistant"', f'"content":"{words}"']
    if calls := ",".join([piece.call for piece in run if piece.call]):
        fields.append(f'"tool_calls":[{calls}]')
        # Models that reason between calls demand it back with them. Elsewhere it only costs tokens.
        fields += [piece.reasoning for piece in run if piece.reasoning][-1:]
    return f"{{{','.join(fields)}}}"


def reader(toolbox: Toolbox, origin: str, emit: Emit) -> Reader:
    return _Reader(toolbox, origin, emit)


@attrs.define
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = attrs.Factory(list)


class _Reader:
    def __init__(self, toolbox: Toolbox, origin: str, emit: Emit) -> None:
        self._toolbox, self._origin, self._emit = toolbox, origin, emit
        self._id: object = None
        self._usage: Object = {}
        self._finish_reason = ""
        self._words: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._reasoning_details: list[dict[str, object]] = []
        self._calls: list[_Call] = []
        self._call_at: dict[int, _Call] = {}

    @property
    def complete(self) -> bool:
        return bool(self._finish_reason)

    def feed(self, event: Object) -> bool:
        if event.get("error") or event.get("object") == "error":
            raise Rejection(event)
        self._id = self._id or event.get("id")
        self._usage = obj(event.get("usage")) or self._usage
        for choice in objects(event.get("choices"))[:1]:
            self._read_delta(obj(choice.get("delta")))
            self._finish_reason = text(choice.get("finish_reason")) or self._finish_reason
            if self._finish_reason == "error":
                raise Rejection(choice)
        return False  # usage may follow even the finish reason

    def _read_delta(self, delta: Object) -> None:
        for field in _REASONING_FIELDS:
            if reasoning := text(delta.get(field)):
                self._reasoning_field = field
                self._reasoning.append(reasoning)
                self._emit(Fragment("reasoning", reasoning))
                break  # some servers send the same text in both
        for detail in objects(delta.get("reasoning_details")):
            self._add_detail(detail)
        if words := text(delta.get("content") or delta.get("refusal")):
            if not self._words:
                self._end_thought()
            self._words.append(words)
            self._emit(Fragment("message", words))
        for fragment in objects(delta.get("tool_calls")):
            self._add_to_call(fragment)

    def _add_detail(self, detail: Object) -> None:
        """OpenRouter streams each block of signed reasoning in pieces, but wants it back whole."""
        last = self._reasoning_details[-1] if self._reasoning_details else None
        if not last or "data" in detail or any(last.get(k) != detail.get(k) for k in _BLOCK_KEYS):
            self._reasoning_details.append(dict(detail))
            return
        for key, value in detail.items():
            if key in ("text", "summary"):
                last[key] = text(last.get(key)) + text(value)
            elif value:
                last[key] = value

    def _add_to_call(self, fragment: Object) -> None:
        index, call_id = count(fragment.get("index")), text(fragment.get("id"))
        function = obj(fragment.get("function"))
        name, arguments = text(function.get("name")), function.get("arguments")
        call = self._call_at.get(index)
        # Some servers give every call the same index, or none, and tell them apart by id.
        if call is None or (name and call_id and call.id and call_id != call.id):
            call = self._call_at[index] = _Call()
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        call.arguments.append(codec.dumps(arguments) if obj(arguments) else text(arguments))

    def _end_thought(self) -> None:
        if self._reasoning or self._reasoning_details:
            thought = Thought(
                content=("".join(self._reasoning),) if self._reasoning else (),
                id=self._reasoning_field,
                opaque=codec.dumps(self._reasoning_details) if self._reasoning_details else None,
                origin=self._origin,
            )
            self._reasoning, self._reasoning_details = [], []
            self._emit(thought)

    def finish(self) -> ModelResponse:
        self._end_thought()
        if self._words:
            self._emit(Message(role="assistant", content=(Text(text="".join(self._words)),)))
        for call in self._calls:
            self._emit(self._toolbox.call(call.id, call.name, "".join(call.arguments)))
        if self._finish_reason in ("length", "content_filter"):
            self._emit(stopped_early(self._finish_reason))
        return ModelResponse(id=text(self._id) or None, tokens=_tokens(self._usage))


def _tokens(usage: Object) -> Tokens:
    read, written = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    cached = obj(usage.get("prompt_tokens_details")).get("cached_tokens")
    reasoning = obj(usage.get("completion_tokens_details")).get("reasoning_tokens")
    return Tokens(
        input_tokens=read,
        cached_input_tokens=count(cached),
        output_tokens=written,
        reasoning_output_tokens=count(reasoning),
        total_tokens=count(usage.get("total_tokens")) or read + written,
    )
