"""Reading a server's JSON, in which a field that is missing or of the wrong type counts as empty.

Servers that claim the same format disagree on what may be null or left out. None of these raise.
"""

from collections.abc import Mapping
from typing import TypeAlias

from treadle.text import codec
from treadle.text.json_size import has_more_values

Object: TypeAlias = Mapping[str, object]

_MAX_COUNT = 2**40  # far above any real figure, and sums of it still fit the store's integers


def obj(value: object) -> Object:
    return value if type(value) is dict else {}


def objects(value: object) -> list[Object]:
    return [each for each in value if type(each) is dict] if type(value) is list else []


def text(value: object) -> str:
    if type(value) is not str:
        return ""
    return value if value.isascii() else codec.structure(value, str)


def count(value: object) -> int:
    return value if type(value) is int and 0 <= value < _MAX_COUNT else 0


def parse(body: str) -> object:
    """None if it is not JSON, or has too many values."""
    try:
        return None if has_more_values(body) else codec.loads(body)
    except codec.DecodeError:
        return None
