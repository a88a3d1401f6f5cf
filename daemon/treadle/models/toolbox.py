"""The tools of one request, under names that every provider accepts, and the way back."""

import re
import uuid
import zlib
from collections.abc import Sequence

from treadle.text import codec
from treadle.text.lenient import Object, obj, objects, parse
from treadle_core.ports import ToolSpec
from treadle_core.values.entries import ToolCall
from treadle_core.values.ids import CallId

MAX_NAME_CHARS = 64
# Nearly every request offers the same tools, so each format keeps the encoding of so many.
KEPT_ENCODINGS = 256

_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")
_COMBINERS = ("allOf", "anyOf", "oneOf")


def identifier(name: str, max_chars: int = MAX_NAME_CHARS) -> str:
    """`name` if providers take it as a tool's name or a call's id, or else a likeness of it."""
    if 0 < len(name) <= max_chars and not _FORBIDDEN.search(name):
        return name
    checksum = f"_{zlib.crc32(ascii(name).encode()):08x}"
    return _FORBIDDEN.sub("_", name)[: max_chars - len(checksum)] + checksum


def flat_name(tool: ToolSpec | ToolCall) -> str:
    return identifier(f"{tool.namespace}__{tool.name}" if tool.namespace else tool.name)


def object_arguments(call: ToolCall) -> str:
    """The arguments as the text of a JSON object, without which many servers refuse a history."""
    if call.free_text:
        return codec.dumps({"input": call.arguments})
    if isinstance(parse(call.arguments), dict):
        return call.arguments
    return codec.dumps({"invalid_arguments": call.arguments})


def object_schema(spec: ToolSpec) -> Object:
    """The parameters as one plain object: a single tool with any other fails the whole request."""
    schema = obj(spec.parameters)
    choices = [choice for keyword in _COMBINERS for choice in objects(schema.get(keyword))]
    properties = {
        name: rule
        for part in (*choices, schema)
        for name, rule in obj(part.get("properties")).items()
    }
    plain = {keyword: rule for keyword, rule in schema.items() if keyword not in _COMBINERS}
    return plain | {"type": "object", "properties": properties}


class Toolbox:
    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        self.by_flat_name: dict[str, ToolSpec] = {}
        for spec in specs:
            name = flat_name(spec)
            while name in self.by_flat_name:
                name = identifier(name + "'")
            self.by_flat_name[name] = spec
        self._call_ids: set[str] = set()

    def call(
        self,
        call_id: str,
        name: str,
        arguments: str,
        *,
        namespace: str = "",
        free_text: bool = False,
    ) -> ToolCall:
        """A call in this request's response, under the tool's own name if there is such a tool."""
        if not call_id or call_id in self._call_ids:
            call_id = f"call_{uuid.uuid4().hex[:24]}"
        self._call_ids.add(call_id)
        spec = self._find(namespace, name)
        return ToolCall(
            call_id=CallId(call_id),
            name=spec.name if spec else name,
            namespace=spec.namespace if spec else namespace or None,
            arguments=arguments if free_text or arguments.strip() else "{}",
            free_text=free_text,
        )

    def _find(self, namespace: str, name: str) -> ToolSpec | None:
        if not namespace:
            return self.by_flat_name.get(name)
        for spec in self.by_flat_name.values():
            if (identifier(spec.namespace or ""), identifier(spec.name)) == (namespace, name):
                return spec
        return None
