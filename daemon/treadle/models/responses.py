"""OpenAI's Responses API. The server stores nothing: each request carries the whole history."""

import functools

import attrs

from treadle.models import schemas
from treadle.models.dialect import Dialect
from treadle.models.failures import Rejection
from treadle.models.responses_items import phase_from, thought_from, to_item
from treadle.models.toolbox import (
    KEPT_ENCODINGS,
    Offer,
    Toolbox,
    flat_name,
    identifier,
    namespace_name,
    object_arguments,
)
from treadle.models.transcript import Transcriber, split_preamble
from treadle.models.wire import Emit, Encoded, Ending, Options, Reader, body_of, with_arrays
from treadle.text import codec
from treadle.text.lenient import Object, count, obj, objects, text
from treadle_core.ports import Fragment, ModelRequest, ModelResponse
from treadle_core.values.entries import Entry, Message, Text, Thought, ToolCall
from treadle_core.values.items import Tokens

PATH = "responses"

MAX_PARTS = 1000  # of one piece of reasoning; clients make room for every index up to the one given
MIN_OUTPUT_TOKENS = 16


def encode(request: ModelRequest, toolbox: Toolbox, options: Options, dialect: Dialect) -> Encoded:
    lacks, limit = dialect.lacks, options.max_output_tokens
    fields: dict[str, object] = {
        "model": options.model,
        "stream": True,
        "store": False,
        "max_output_tokens": limit and max(limit, MIN_OUTPUT_TOKENS),
        "service_tier": options.service_tier,
        "prompt_cache_key": None if "cache_key" in lacks else options.cache_key,
        # Here a gateway to Claude takes one marker, which it puts at the end of the input.
        "cache_control": None if "cache_markers" in lacks else {"type": "ephemeral"},
    }
    if "reasoning" not in lacks:
        no_summary = options.summary == "none" or "summaries" in lacks
        wanted = {"effort": options.effort, "summary": None if no_summary else options.summary}
        fields["reasoning"] = {key: value for key, value in wanted.items() if value} or None
        if "encrypted_reasoning" not in lacks:
            fields["include"] = ["reasoning.encrypted_content"]
    if (schema := request.output_schema) is not None and "output_schemas" not in lacks:
        if "open_schemas" in lacks:
            schema = schemas.closed(schema)
        described = {"name": "output", "strict": schemas.is_strict(schema), "schema": schema}
        fields["text"] = {"format": {"type": "json_schema", **described}}
    if "extensions" in lacks:
        instructions, entries = split_preamble(request)
        fields["instructions"] = instructions or None
        tools = [_function(name, offer) for name, offer in toolbox.by_flat_name.items()]
    else:
        instructions, entries = request.instructions, request.entries
        tools = _extended_tools(toolbox)
    prefix = None
    if "moved_thoughts" in lacks:
        opening = "".join([*tools, instructions])
        items, prefix = _transcriber.pieces_and_prefix(entries, dialect, opening)
    else:
        items = _transcriber.pieces(entries, dialect)
    if instructions and "extensions" not in lacks:
        first = Message(role="developer", content=(Text(text=instructions),))
        items.insert(0, codec.dumps(to_item(first)))
    if tools and "parallel_tool_calls" not in lacks:
        fields["parallel_tool_calls"] = True
    return Encoded(body_of(fields, options, tools=tools or None, input=items), prefix)


@functools.lru_cache(KEPT_ENCODINGS)
def _function(name: str, offer: Offer) -> str:
    described = {"name": name, "description": offer.spec.description, "parameters": offer.schema}
    return codec.dumps({"type": "function", **described, "strict": False})


def _extended_tools(toolbox: Toolbox) -> list[str]:
    tools: list[str] = []
    groups: dict[str, list[str]] = {}
    for name, offer in toolbox.by_flat_name.items():
        spec = offer.spec
        if spec.namespace:
            groups.setdefault(spec.namespace, []).append(_function(identifier(spec.name), offer))
        elif spec.free_text:
            custom = {"type": "custom", "name": name, "description": spec.description}
            tools.append(codec.dumps(custom))
        else:
            tools.append(_function(name, offer))
    for name, members in groups.items():
        described = {"name": namespace_name(name), "description": f"The tools of {name}."}
        tools.append(with_arrays({"type": "namespace", **described}, tools=members))
    return tools


def _encode_entry(entry: Entry, dialect: Dialect) -> str | None:
    if isinstance(entry, Thought):
        if not (entry.opaque or entry.content):
            return None
        # An id would send the server looking for an item that it was told not to store.
        entry = attrs.evolve(entry, id=None)
    elif "extensions" in dialect.lacks:
        entry = _without_extensions(entry)
    elif isinstance(entry, ToolCall):
        entry = attrs.evolve(
            entry,
            name=identifier(entry.name) if entry.namespace else flat_name(entry),
            namespace=entry.namespace and namespace_name(entry.namespace),
            arguments=entry.arguments if entry.free_text else object_arguments(entry),
        )
    return codec.dumps(to_item(entry))


def _without_extensions(entry: Entry) -> Entry:
    match entry:
        case Message():
            role = "user" if entry.role == "developer" else entry.role
            return Message(role=role, content=entry.content)
        case ToolCall():
            arguments = object_arguments(entry)
            return ToolCall(call_id=entry.call_id, name=flat_name(entry), arguments=arguments)
        case Thought():
            return entry
    return attrs.evolve(entry, free_text=False)


_transcriber = Transcriber(_encode_entry)


def reader(toolbox: Toolbox, origin: str, emit: Emit) -> Reader:
    return _Reader(toolbox, origin, emit)


class _Reader:
    def __init__(self, toolbox: Toolbox, origin: str, emit: Emit) -> None:
        self._toolbox, self._origin, self._emit = toolbox, origin, emit
        self._response: Object = {}
        self._saw_an_item = self._saw_a_call = self._saw_a_refusal = False
        self.complete = False
        self.ending = Ending()

    def feed(self, event: Object) -> bool:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                if delta := text(event.get("delta")):
                    self._emit(Fragment("message", delta))
            case "response.reasoning_summary_text.delta":
                index = min(count(event.get("summary_index")), MAX_PARTS)
                self._emit(Fragment("summary", text(event.get("delta")), index))
            case "response.reasoning_text.delta":
                index = min(count(event.get("content_index")), MAX_PARTS)
                self._emit(Fragment("reasoning", text(event.get("delta")), index))
            case "response.output_item.done":
                self._saw_an_item = True
                self._emit_item(obj(event.get("item")))
            case "response.created":
                self._response = obj(event.get("response"))
            case "response.completed" | "response.incomplete":
                last = obj(event.get("response"))
                self._response = {**self._response, **last}
                whole = event["type"] == "response.completed"
                self._end(text(last.get("status")) if whole else "incomplete")
            case "response.failed":
                raise Rejection(event.get("response"))
            case "error":
                raise Rejection(event)
            case None if event.get("error"):
                raise Rejection(event)
        return self.complete

    def _end(self, status: str) -> None:
        self.complete = True
        if not self._saw_an_item:
            for item in objects(self._response.get("output")):
                self._emit_item(item)
        reason = text(obj(self._response.get("incomplete_details")).get("reason"))
        if self._saw_a_refusal and self._saw_a_call:
            reason = "refusal"
        self.ending = Ending(reason or self.ending.reason or status)

    def _emit_item(self, item: Object) -> None:
        match kind := item.get("type"):
            case "message":
                parts = objects(item.get("content"))
                said = "".join(text(part.get("text") or part.get("refusal")) for part in parts)
                self._saw_a_refusal |= any(part.get("refusal") for part in parts)
                content = (Text(text=said),)
                self._emit(Message(role="assistant", content=content, phase=phase_from(item)))
            case "reasoning":
                self._emit(thought_from(item, self._origin))
            case "function_call" | "custom_tool_call":
                self._saw_a_call = True
                if item.get("status") == "incomplete":
                    self.ending = Ending("max_output_tokens")
                free_text = kind == "custom_tool_call"
                call = self._toolbox.call(
                    text(item.get("call_id")),
                    text(item.get("name")),
                    text(item.get("input" if free_text else "arguments")),
                    namespace=text(item.get("namespace")),
                    free_text=free_text,
                )
                self._emit(call)

    def finish(self) -> ModelResponse:
        usage = obj(self._response.get("usage"))
        read, written = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
        cache = obj(usage.get("input_tokens_details"))
        reasoning = obj(usage.get("output_tokens_details")).get("reasoning_tokens")
        tokens = Tokens(
            input_tokens=read,
            cached_input_tokens=count(cache.get("cached_tokens")),
            cache_write_input_tokens=count(cache.get("cache_write_tokens")),
            output_tokens=written,
            reasoning_output_tokens=count(reasoning),
            total_tokens=count(usage.get("total_tokens")) or read + written,
        )
        return ModelResponse(id=text(self._response.get("id")) or None, tokens=tokens)
