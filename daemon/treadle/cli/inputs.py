"""What a turn is given from the command line: a prompt, standard input, images and a schema."""

import array
import codecs
import contextlib
import fcntl
import json
import os
import termios
from collections.abc import Sequence

from treadle.cli.client import Object
from treadle.cli.prompts import STDIN
from treadle.cli.terminal import Failure, remark

MAX_READ_BYTES = 4 * 2**20  # no more than this can be within the daemon's limit on a prompt


def prompt_with_input(prompt: str | None) -> str:
    """Standard input is the prompt if there is none or it is `-`, and is otherwise added to it."""
    if os.isatty(STDIN):
        remark("Reading standard input; end it with Ctrl-D.")
    piped = read_text(STDIN, "standard input")
    if prompt is None or prompt == "-":
        return piped
    if not piped.strip():
        return prompt
    return "\n".join([prompt, "", "<stdin>", piped.removesuffix("\n"), "</stdin>"])


def has_unread_input() -> bool:
    waiting = array.array("i", [0])
    with contextlib.suppress(OSError):
        if not os.isatty(STDIN):
            fcntl.ioctl(STDIN, termios.FIONREAD, waiting)
    return waiting[0] > 0


def turn_input(prompt: str, images: Sequence[str]) -> list[Object]:
    if not prompt.strip():
        raise Failure("there is nothing to run: the text is empty")
    # Codex also takes several images as one word, with commas between them.
    paths = [each for word in images for each in ([word] if _exists(word) else word.split(","))]
    if missing := [path for path in paths if not _exists(path)]:
        raise Failure(f"there is no image at {missing[0]}")
    pictures = [{"type": "localImage", "path": absolute(path)} for path in paths]
    return [{"type": "text", "text": prompt}, *pictures]


def read_schema(path: str) -> Object:
    try:
        schema = json.loads(read_text(os.path.expanduser(path), f"the schema {path}"))
    except (ValueError, RecursionError) as error:
        raise Failure(f"the schema {path} is not JSON: {error}") from None
    if not isinstance(schema, dict):
        raise Failure(f"the schema {path} must be a JSON object")
    return schema


def read_text(source: str | int, name: str) -> str:
    try:
        with open(source, "rb", closefd=source != STDIN) as file:
            content = file.read(MAX_READ_BYTES + 1)
        if len(content) > MAX_READ_BYTES:
            raise Failure(f"{name} is larger than the limit of {MAX_READ_BYTES // 2**20} MiB")
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes
            content = content.decode("utf-16").encode()
        if b"\0" in content:
            raise Failure(f"{name} has NUL bytes, so it is not UTF-8 text")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise Failure(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Failure(f"{name} is not UTF-8 text, at byte {error.start}") from None


def absolute(path: str) -> str:
    try:
        return os.path.abspath(os.path.expanduser(path))
    except FileNotFoundError:
        raise Failure("the current directory no longer exists") from None


def _exists(path: str) -> bool:
    return os.path.isfile(os.path.expanduser(path))
