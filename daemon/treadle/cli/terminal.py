"""All that the commands print goes through here, so that no text can act as a terminal control."""

import json
import os
import re
import sys
from typing import NamedTuple, TextIO

# Controls but for tab and newline, those that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}


class Failure(Exception):
    """The command cannot go on. The message is for the person who ran it."""


class Styled(NamedTuple):
    text: str
    style: str = ""


Piece = str | Styled


def harmless(text: str) -> str:
    """With each control spelled out, as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def write(*pieces: Piece, to: TextIO | None = None) -> None:
    stream = to or sys.stdout
    plain = not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    for piece in pieces:
        text, style = piece if isinstance(piece, Styled) else (piece, "")
        text = harmless(text)
        stream.write(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and not plain else text)
    stream.flush()


def say(*pieces: Piece, to: TextIO | None = None) -> None:
    write(*pieces, "\n", to=to)


def remark(*pieces: Piece) -> None:
    say(*pieces, to=sys.stderr)


def say_json(value: object) -> None:
    say(json.dumps(value).replace("\x7f", "\\u007f"))


def clear_screen() -> None:
    sys.stdout.write("\x1b[H\x1b[J")
