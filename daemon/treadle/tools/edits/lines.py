"""A file's text as lines, and the characters that a reader cannot tell apart."""

import contextlib
import re
import unicodedata

import trio

BYTE_ORDER_MARK = "\ufeff"

# What a model types, and the characters that it may have been looking at.
LOOK_ALIKES = {
    "'": "\u2018\u2019\u201a\u201b\u2032\u02bc",
    '"': "\u201c\u201d\u201e\u201f\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    " ": "\u00a0\u202f\u205f\u3000" + "".join(map(chr, range(0x2002, 0x200B))),
    "...": "\u2026",
    "": BYTE_ORDER_MARK + "\u200b\u00ad\u2060",
}
_TYPED = str.maketrans({seen: typed for typed, group in LOOK_ALIKES.items() for seen in group})
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, this breaks at line feeds only."""
    return _LINE.findall(text)


def bare(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


def newline_of(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def with_newline(text: str, newline: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", newline)


def mark_of(text: str) -> str:
    return BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""


def as_shown(text: str) -> str:
    """With bytes that are not UTF-8 replaced, as they are in a command's output."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def as_typed(text: str) -> str:
    """One spelling for all the texts that look alike."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", as_shown(text)).translate(_TYPED)


def stop_if_cancelled() -> None:
    """Ends long work in a worker thread once its turn has been interrupted."""
    with contextlib.suppress(RuntimeError):  # no task waits for this thread
        trio.from_thread.check_cancelled()
