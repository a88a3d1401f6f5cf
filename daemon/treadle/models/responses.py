"""OpenAI's Responses API. The server stores nothing: each request carries the whole history."""

import functools

import attrs

from treadle.models.dialect import Dialect, Emit, Options, Reader, stopped_early
from treadle.models.failures import Rejection
from treadle.models.responses_items import phase_from, thought_from, to_item
from treadle.models.toolbox import (
    KEPT_ENCODINGS,
    Toolbox,
    flat_name,
    identifier,
    object_arguments,
    object_schema,
)
from treadle.models.transcript import Transcriber, split_preamble, with_arrays
from treadle.text import codec
from treadle.text.lenient import Object, count, obj, objects, text
from treadle_core.ports import Fragment, ModelRequest, ModelResponse, ToolSpec
from treadle_core.values.entries import Entry, Message, Text, Thought, ToolCall
from treadle_core.values.items import Tokens

PATH = "responses"

MAX_PARTS = 1000  # of one piece of reasoning; clients make room for every index up to the one given


def encode(request: ModelRequest, toolbox: Toolbox, options: Options, dialect: Dialect) -> str:
    fields: dict[str, object] = {
        "model": options.model,
        "stream": True,
        "store": False,
        "max_output_tokens": options.max_output_tokens,
    }
    if "reasoning" not in dialect.lacks:
        wanted = {"effort": options.effort, "summary": options.summary}
        fields["reasoning"] = {key: value for key, value in wanted.items() if value} or None
        fields["include"] = ["reasoning.encrypted_content"]
    if request.output_schema is not None:
        schema = {"name": "output", "strict": True, "schema": request.output_schema}
        fields["text"] = {"format": {"type": "json_schema", **schema}}
    if "extensions" in dialect.lacks:
        instructions, entries = split_preamble(request)
        fields["instructions"] = instructions or None
        tools = [_function(name, spec) for name, spec in toolbox.by_flat_name.items()]
        items = list(_transcriber.pieces(entries, dialect))
    else:
        tools = _extended_tools(toolbox)
        items = list(_transcriber.pieces(request.entries, dialect))
        if request.instructions:
            opening = Message(role="developer", content=(Text(text=request.instructions),))
            items.insert(0, codec.dumps(to_item(opening)))
    if tools:
        fields["parallel_tool_calls"] = True
    return with_arrays(fields, tools=tools or None, input=items)


@functools.lru_cache(KEPT_ENCODINGS)
def _function(name: str, spec: ToolSpec) -> str:
    described = {"name": name, "description": spec.description, "parameters": object_schema(spec)}
    return codec.dumps({"type": "function", **described, "strict": False})


def _extended_tools(toolbox: Toolbox) -> list[str]:
    tools: list[str] = []
    groups: dict[str, list[str]] = {}
    for name, spec in toolbox.by_flat_name.items():
        if spec.namespace:
            groups.setdefault(spec.namespace, []).append(_function(identifier(spec.name), spec))
        elif spec.free_text:
            custom = {"type": "custom", "name": name, "description": spec.description}
            tools.append(codec.dumps(custom))
        else:
            tools.append(_function(name, spec))
    for name, members in groups.items():
        described = {"name": identifier(name), "description": f"The tools of {name}."}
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
        namespace = entry.namespace and identifier(entry.namespace)
        entry = attrs.evolve(entry, name=identifier(entry.name), namespace=namespace)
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
        self._saw_an_item = False
        self.complete = False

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
                self._response = {**self._response, **obj(event.get("response"))}
                self._end(whole=event["type"] == "response.completed")
            case "response.failed":
                raise Rejection(event.get("response"))
            case "error":
                raise Rejection(event)
            case None if event.get("error"):
                raise Rejection(event)
        return self.complete

    def _end(self, *, whole: bool) -> None:
        self.complete = True
        if not self._saw_an_item:
            for item in objects(self._response.get("output")):
                self._emit_item(item)
        reason = text(obj(self._response.get("incomplete_details")).get("reason"))
        if reason or not whole:
            self._emit(stopped_early(reason))

    def _emit_item(self, item: Object) -> None:
        match kind := item.get("type"):
            case "message":
                parts = objects(item.get("content"))
                said = "".join(text(part.get("text") or part.get("refusal")) for part in parts)
                content = (Text(text=said),)
                self._emit(Message(role="assistant", content=content, phase=phase_from(item)))
            case "reasoning":
                self._emit(thought_from(item, self._origin))
            case "function_call" | "custom_tool_call":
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
        cached = obj(usage.get("input_tokens_details")).get("cached_tokens")
        reasoning = obj(usage.get("output_tokens_details")).get("reasoning_tokens")
        tokens = Tokens(
            input_tokens=read,
            cached_input_tokens=count(cached),
            output_tokens=written,
            reasoning_output_tokens=count(reasoning),
            total_tokens=count(usage.get("total_tokens")) or read + written,
        )
        return ModelResponse(id=text(self._response.get("id")) or None, tokens=tokens)
