"""The one converter between JSON and our attrs classes, for the wire, the store and tools.

Decoding is strict about types, where cattrs by default would coerce, and ignores unknown fields.
Encoded text is pure ASCII, so that no string, however broken, can fail to be written.

orjson writes and msgspec reads: only the first lets us name a class's fields, and only the second
keeps a huge integer exact and can leave a value unparsed. What either refuses, such as half a
surrogate pair, goes to the standard library, and so does what must be escaped to be ASCII.
No number that is not finite is ever read. One that we make is written as null, or refused.
"""

import collections.abc
import enum
import functools
import itertools
import json
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import attrs
import cattrs
import msgspec
import orjson
from cattrs.gen import make_dict_structure_fn, override

from treadle.text.json_size import MAX_VALUES, has_more_values
from treadle_core.values.items import WIRE_NAME

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
_Hook = Callable[[Any, Any], Any]

# Ready-made JSON, as `Raw(text_or_bytes)`, which goes into the output without a look. It must be
# valid, in ASCII and on one line, as all that `encode` makes is.
Raw = msgspec.Raw
_GAP = os.urandom(16).hex()  # stands for a Raw while the rest is encoded, and is never sent


class Absent(enum.Enum):
    """The value of a field that was left out, where that differs from null."""

    ABSENT = object()  # orjson writes a member's value, and this one must not be written


ABSENT = Absent.ABSENT


class DecodeError(ValueError):
    """The message names the field and what is wrong with it."""


class _Mismatch(Exception):
    pass


class _InElement(_Mismatch):
    """Its argument is the element's index or key, and its cause is what is wrong there."""


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _wire_name(field: "attrs.Attribute[Any]") -> str:
    return str(field.metadata.get(WIRE_NAME) or camel_case(field.name))


def _mismatch(expected: str, value: object) -> _Mismatch:
    kinds = {str: "a string", bool: "a boolean", list: "an array", dict: "an object"}
    found = "null" if value is None else kinds.get(type(value), "a number")
    return _Mismatch(f"expected {expected}, not {found}")


def _one_of(allowed: collections.abc.Iterable[object], value: object) -> _Mismatch:
    return _Mismatch(f"expected one of {', '.join(map(repr, allowed))}, not {value!r:.60}")


def _string(value: object, _: object) -> str:
    if type(value) is not str:
        raise _mismatch("a string", value)
    if value.isascii():
        return value
    # Half a surrogate pair is valid JSON, but no file, database or provider takes it.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _integer(value: object, _: object) -> int:
    if type(value) is not int or abs(value) >= 2**63:
        raise _mismatch("a 64-bit integer", value)
    return value


def _exactly(expected: str, *allowed: type) -> _Hook:
    def hook(value: object, _: object) -> object:
        if type(value) not in allowed:
            raise _mismatch(expected, value)
        return value

    return hook


def _guarded(expected: str, json_type: type, inner: _Hook) -> _Hook:
    def hook(value: object, kind: object) -> object:
        if type(value) is not json_type:
            raise _mismatch(expected, value)
        return inner(value, kind)

    return hook


def _each(hook: _Hook, kind: object, pairs: Iterable[tuple[object, object]]) -> list[object]:
    """Stops at the first bad element, where cattrs would collect an error for every one."""
    built = []
    for key, value in pairs:
        try:
            built.append(hook(value, kind))
        except (_Mismatch, KeyError, cattrs.BaseValidationError) as error:
            raise _InElement(key) from error
    return built


def _literal_hook(kind: Any) -> _Hook:
    allowed = typing.get_args(kind)

    def hook(value: object, _: object) -> object:
        if value not in allowed:
            raise _one_of(allowed, value)
        return value

    return hook


def _union_hook(kind: Any, converter: cattrs.Converter) -> _Hook:
    """Null where allowed; else the only other member, or the class that `type` names."""
    members = [m for m in typing.get_args(kind) if m not in (types.NoneType, Absent)]
    nullable = types.NoneType in typing.get_args(kind)
    # Built at first use, since a message rarely holds more than a few of a union's members.
    hook_for = functools.cache(converter.get_structure_hook)
    by_tag = {
        tag: member
        for member in (members if len(members) > 1 else ())
        for tag in typing.get_args(attrs.fields(member).type.type)
    }

    def hook(value: Any, _: object) -> object:
        if value is None and nullable:
            return None
        member = members[0]
        if by_tag:
            if type(value) is not dict:
                raise _mismatch("an object", value)
            tag = value.get("type")
            if type(tag) is not str or tag not in by_tag:
                raise _Mismatch(f"type: {_one_of(by_tag, tag)}")
            member = by_tag[tag]
        return hook_for(member)(value, member)

    return hook


@functools.cache
def _converter(snake_case: bool, detailed: bool) -> cattrs.Converter:
    converter = cattrs.Converter(detailed_validation=detailed)

    @functools.cache
    def class_hook(cls: Any) -> _Hook:
        renames: Any = {
            field.name: override(rename=field.name if snake_case else _wire_name(field))
            for field in attrs.fields(cls)
        }
        return _guarded("an object", dict, make_dict_structure_fn(cls, converter, **renames))

    def tuple_hook(kind: Any) -> _Hook:
        element_hook = converter.get_structure_hook(element := typing.get_args(kind)[0])

        def hook(value: object, _: object) -> object:
            if type(value) is not list:
                raise _mismatch("an array", value)
            return tuple(_each(element_hook, element, enumerate(value))) if value else ()

        return hook

    def mapping_hook(kind: Any) -> _Hook:
        member_hook = converter.get_structure_hook(member := typing.get_args(kind)[1])

        def hook(value: object, _: object) -> object:
            if type(value) is not dict:
                raise _mismatch("an object", value)
            names = [_string(name, str) for name in value]
            return dict(zip(names, _each(member_hook, member, value.items()), strict=True))

        return hook

    def has_origin(*origins: object) -> Callable[[Any], bool]:
        return lambda kind: typing.get_origin(kind) in origins

    converter.register_structure_hook(str, _string)
    converter.register_structure_hook(int, _integer)
    converter.register_structure_hook(bool, _exactly("a boolean", bool))
    converter.register_structure_hook(float, _exactly("a number", float, int))
    converter.register_structure_hook_func(lambda kind: kind is object, lambda value, _: value)
    converter.register_structure_hook_factory(attrs.has, class_hook)
    converter.register_structure_hook_factory(has_origin(Literal), _literal_hook)
    converter.register_structure_hook_factory(has_origin(tuple), tuple_hook)
    converter.register_structure_hook_factory(has_origin(collections.abc.Mapping), mapping_hook)
    converter.register_structure_hook_factory(
        has_origin(typing.Union, types.UnionType), _union_hook
    )
    return converter


def structure(value: object, kind: "TypeForm[T]", *, snake_case: bool = False) -> T:
    """Build `kind` from parsed JSON, or raise DecodeError. Tool arguments are in snake_case."""
    as_type = cast(type[T], kind)  # cattrs takes unions too
    try:
        return _converter(snake_case, False).structure(value, as_type)
    except (_Mismatch, KeyError):
        pass  # hooks that can say where it went wrong cost twice as much to build
    try:
        return _converter(snake_case, True).structure(value, as_type)
    except (cattrs.BaseValidationError, _Mismatch) as error:
        raise DecodeError(_describe(error, "", str if snake_case else camel_case)) from None


def prepare(*kinds: type) -> None:
    """Build the hooks for these classes now, rather than at their first use."""
    for kind in kinds:
        _converter(False, False).get_structure_hook(kind)


def _describe(error: BaseException, path: str, rename: Callable[[str], str]) -> str:
    if isinstance(error, cattrs.BaseValidationError):
        inner = error.exceptions[0]
        for note in getattr(inner, "__notes__", ()):
            if isinstance(note, cattrs.AttributeValidationNote):
                path += f".{rename(note.name)}"
        return _describe(inner, path, rename)
    if isinstance(error, _InElement) and error.__cause__:
        return _describe(error.__cause__, f"{path}[{error.args[0]!r}]", rename)
    path = path.removeprefix(".")
    if isinstance(error, KeyError):
        return f"missing field `{path}`"
    return f"`{path}`: {error}" if path else str(error)


@functools.cache
def field_names(cls: Any) -> tuple[tuple[str, str], ...]:
    """Each field's name on the wire, and in the class."""
    return tuple((_wire_name(field), field.name) for field in attrs.fields(cls))


def fields_of(value: Any) -> dict[str, object]:
    """One level of an attrs instance, under its wire names. `dumps` does the levels below."""
    return {wire: getattr(value, name) for wire, name in field_names(value.__class__)}


_escaping_dumps = functools.partial(
    json.dumps, separators=(",", ":"), allow_nan=False, check_circular=False
)


def encode_in_parts(value: object) -> list[bytes | Raw]:
    """What `encode` would join. No `Raw` is copied, so this is quick however long they are."""
    ready: list[Raw] = []

    def plain(inner: object) -> object:
        if type(inner) is not Raw:
            return fields_of(inner)
        ready.append(inner)
        return _GAP

    try:
        data = orjson.dumps(value, plain)
    except orjson.JSONEncodeError:
        data = None
    if data is None or not data.isascii() or b"\x7f" in data:
        ready.clear()
        data = _escaping_dumps(value, default=plain).encode()
    if not ready:
        return [data]
    first, *rest = data.split(f'"{_GAP}"'.encode())
    return [first, *itertools.chain.from_iterable(zip(ready, rest, strict=True))]


def encode(value: object) -> bytes:
    """JSON for plain values, attrs instances and `Raw`, nested in any way."""
    return b"".join(encode_in_parts(value))


def dumps(value: object) -> str:
    return encode(value).decode()


def _finite(text: str) -> float:
    if abs(number := float(text)) < float("inf"):
        return number
    raise ValueError(f"{text} is not a finite number")


_decoder = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)
_read = msgspec.json.Decoder().decode
_read_members = msgspec.json.Decoder(dict[str, Raw]).decode


def loads(text: str | bytes | bytearray | Raw) -> Any:
    """Parse JSON, as text or in UTF-8, or raise DecodeError."""
    try:
        return _read(text)
    except (ValueError, RecursionError):
        pass
    try:
        return _decoder.decode(text if isinstance(text, str) else str(text, "utf-8"))
    except ValueError as error:
        raise DecodeError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise DecodeError("JSON is nested too deeply") from None


def decode(text: str | bytes, kind: "TypeForm[T]") -> T:
    """Build `kind` from JSON, or raise DecodeError."""
    return structure(loads(text), kind)


def members(text: str | bytes | bytearray | Raw) -> dict[str, Raw]:
    """One level of a JSON object, whose values stay unparsed. Raises DecodeError."""
    try:
        return _read_members(text)
    except (ValueError, RecursionError):
        if has_more_values(text if isinstance(text, str) else memoryview(text)):
            raise DecodeError(f"flawed JSON may have at most {MAX_VALUES:,} values") from None
        return {name: Raw(encode(value)) for name, value in as_object(loads(text)).items()}


def compact(value: Raw) -> bytes:
    """What `members` gave, with no space between its tokens."""
    try:
        return msgspec.json.format(value, indent=-1)
    except (ValueError, RecursionError):
        return bytes(value)  # only `encode` can have made it


def as_object(value: object) -> Mapping[str, Any]:
    """Parsed JSON that has to be an object."""
    if not isinstance(value, dict):
        raise DecodeError(str(_mismatch("an object", value)))
    return value
