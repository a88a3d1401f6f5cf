"""Checks in compiled code that JSON is just what the codec would write for one of our classes.

The check is stricter than decoding: no field may be missing, and none unknown. So text that passes
can be sent on as it is, and text that fails may still be good, which only the codec can tell.
"""

import collections.abc
import functools
import operator
import types
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import attrs
import msgspec

from treadle.text import codec

_INTEGER = Annotated[int, msgspec.Meta(ge=1 - 2**63, le=2**63 - 1)]


def view(data: bytes, cls: type) -> Any:
    """A stand-in with the attributes of `cls`, or None. A union's members lack their `type`."""
    if not data.isascii() or b"\n" in data or b"\r" in data or b"\t" in data:
        return None
    try:
        return _decoder(cls)(data)
    except (ValueError, RecursionError):
        return None


def prepare(cls: type) -> None:
    """Build the check now, rather than at its first use."""
    _decoder(cls)


@functools.cache
def _decoder(cls: type) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(_mirror(cls)).decode


def _mirror(kind: Any) -> Any:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if hasattr(kind, "__supertype__"):
        return _mirror(kind.__supertype__)
    if attrs.has(kind):
        return _struct(kind, tag=None)
    if origin in (typing.Union, types.UnionType):
        return functools.reduce(operator.or_, _alternatives(members))
    if origin is tuple:
        return types.GenericAlias(list, _mirror(members[0]))
    if origin is collections.abc.Mapping:
        return types.GenericAlias(dict, (str, _mirror(members[1])))
    return {int: _INTEGER, object: Any}.get(kind, kind)


def _alternatives(members: tuple[Any, ...]) -> Iterator[Any]:
    """Several classes are told apart by their `type`, as in the codec."""
    is_tagged = sum(map(attrs.has, members)) > 1
    for member in members:
        if is_tagged and attrs.has(member):
            yield from (_struct(member, t) for t in typing.get_args(attrs.fields(member).type.type))
        else:
            yield _mirror(member)


def _struct(cls: Any, tag: str | None) -> type:
    fields = [field for field in attrs.fields(cls) if not (tag and field.name == "type")]
    return msgspec.defstruct(
        cls.__name__,
        [(field.name, _mirror(field.type)) for field in fields],
        rename={name: wire for wire, name in codec.field_names(cls)},
        tag=tag,
        forbid_unknown_fields=True,
        gc=False,
    )
