"""A server's message, made light enough for the SDK.

The SDK parses, checks and copies a message several times over, on the event loop. Little of a large
tool result is ever used, so that little is cut out of its text first, in a worker thread.
"""

import contextlib
import json

import trio

from treadle.mcp_servers import results
from treadle.mcp_servers.failures import Failure
from treadle.text import codec
from treadle.text.json_size import MAX_VALUES, has_more_values

MAX_CHECKED_VALUES = 250_000  # in what the SDK gets; a long list of tools has 50,000


class TooManyValues(Failure):
    def __init__(self, limit: int) -> None:
        super().__init__(f"sent a message of more than {limit:,} JSON values")


async def lightened(message: bytearray) -> bytes | bytearray:
    """Raises TooManyValues. What is not JSON is left for the SDK to refuse."""
    if len(message) <= results.MAX_ITEM_BYTES:
        return message
    return await trio.to_thread.run_sync(_lightened, message, abandon_on_cancel=True)


def mended(message: bytes | bytearray) -> bytes:
    """Less what servers write and strict parsers refuse, such as the end of a string cut in two.

    Raises ValueError or RecursionError if it is no JSON at all.
    """
    value = json.loads(message.decode(errors="replace"), parse_constant=lambda _: None)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _lightened(message: bytearray) -> bytes | bytearray:
    light: bytes | bytearray = message
    try:
        light = _cut(message)
    except codec.DecodeError:
        if not has_more_values(message):
            with contextlib.suppress(ValueError, RecursionError):
                light = _cut(mended(message))
    if has_more_values(light, MAX_CHECKED_VALUES):
        raise TooManyValues(MAX_CHECKED_VALUES)
    return light


def _cut(message: bytes | bytearray) -> bytes | bytearray:
    outer = codec.members(message)
    result = codec.members(outer.get("result", "{}"))
    if "content" not in result:
        return message
    if has_more_values(memoryview(result["content"])):
        raise TooManyValues(MAX_VALUES)
    if (cut := results.cut_to_size(result)) is None:
        return message
    return codec.encode(
        {"jsonrpc": "2.0", "id": codec.loads(outer.get("id", "null")), "result": cut}
    )
