"""Describing a tool's arguments to the model, and reading them back from its call."""

from pathlib import PurePath
from typing import TypeVar

from treadle.text import codec
from treadle_core.values.entries import ToolCall
from treadle_core.values.errors import ToolError
from treadle_core.values.items import Json

T = TypeVar("T")


def arguments_of(call: ToolCall, kind: type[T]) -> T:
    try:
        given = codec.as_object(codec.loads(call.arguments.strip() or "{}"))
        # Many models fill in every optional argument, with null.
        present = {name: value for name, value in given.items() if value is not None}
        return codec.structure(present, kind, snake_case=True)
    except codec.DecodeError as error:
        raise ToolError(f"Bad arguments for {call.name}: {error}") from None


def path_in(cwd: str, given: str) -> str:
    return str(PurePath(cwd, given))


def record(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items: Json) -> Json:
    return {"type": "array", "items": items}


def scalar(kind: str, description: str = "") -> Json:
    return {"type": kind, "description": description} if description else {"type": kind}


def choice(*values: str) -> Json:
    return {"type": "string", "enum": list(values)}
