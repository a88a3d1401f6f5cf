"""All that the commands print goes through here, so that no text can act as a terminal control."""

import functools
import json
import os
import re
import sys
from typing import NamedTuple, TextIO

# Controls but for tab and newline, those that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
BAD_USAGE = 2  # the exit status that argparse gives
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}


class Failure(Exception):
    """The command cannot go on. The message is for the person who ran it."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class _State:
    colour = "auto"
    mid_line = False  # whether a terminal's cursor is past the start of a line
    has_passing_line = False


class Styled(NamedTuple):
    text: str
    style: str = ""


Piece = str | Styled


def harmless(text: str) -> str:
    """With each control spelled out, as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def write(*pieces: Piece, to: TextIO | None = None) -> None:
    stream = to or sys.stdout
    on_terminal = stream.isatty()
    plain = not on_terminal or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if _State.colour != "auto":
        plain = _State.colour == "never"
    show_passing("")
    for piece in pieces:
        text, style = piece if isinstance(piece, Styled) else (piece, "")
        text = harmless(text)
        stream.write(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and not plain else text)
        if text and on_terminal:
            _State.mid_line = not text.endswith("\n")
    stream.flush()


def note_line_ended() -> None:
    _State.mid_line = False


def choose_colour(when: str) -> None:
    _State.colour = when


def show_passing(text: str) -> None:
    """A line at the foot of a terminal, which the next output replaces. Empty text clears it."""
    if not (text or _State.has_passing_line):
        return
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not _State.mid_line:
        sys.stderr.write(f"\r\x1b[K{harmless(text)}")
        sys.stderr.flush()
        _State.has_passing_line = bool(text)


def error_columns() -> int:
    """The width of the terminal that standard error is, if it is one."""
    return (sys.stderr.isatty() and os.get_terminal_size(sys.stderr.fileno()).columns) or 80


def say(*pieces: Piece, to: TextIO | None = None) -> None:
    write(*pieces, "\n", to=to)


def remark(*pieces: Piece) -> None:
    say(*pieces, to=sys.stderr)


def ask_yes_or_no(question: str, to: TextIO | None = None) -> bool | None:
    """None if there is no input to read an answer from."""
    write(f"{question} [y/N] ", to=to)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        say(to=to)  # a terminal would have echoed the line's end
    return answer.strip().lower() in ("y", "yes") if answer else None


@functools.cache
def warn_once(problem: str) -> None:
    remark(Styled(f"treadle: {problem}", "yellow"))


def harmless_json(text: str) -> str:
    """With each control escaped as JSON does it, so that the value stays the same."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r", ""))


def say_json(value: object) -> None:
    say(harmless_json(json.dumps(value)))


def clear_screen() -> None:
    sys.stdout.write("\x1b[H\x1b[J")
