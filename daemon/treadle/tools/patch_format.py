"""Reads the `*** Begin Patch` format, and applies its hunks to text. Nothing here does any I/O."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import attrs

from treadle_core.values.errors import ToolError

_BEGIN, _END, _END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
_MOVE = "*** Move to:"
_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File:(.*)")
_LINE_NUMBERS = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)? @@.*")
_BYTE_ORDER_MARK = "\ufeff"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_QUOTED_LINES = 6

# Models misremember white space, so each way of comparing is tried if the one before found nothing.
_COMPARISONS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


class PatchError(ToolError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"No file was changed. {problem}")


@attrs.define(kw_only=True)
class Hunk:
    anchors: list[str] = attrs.field(factory=list)  # lines somewhere above it, in order
    lines: list[tuple[str, str]] = attrs.field(factory=list)  # each " ", "-" or "+", and its text
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]


@attrs.define(kw_only=True)
class FilePatch:
    action: Literal["add", "update", "delete"]
    path: str
    move_to: str | None = None
    hunks: list[Hunk] = attrs.field(factory=list)


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, this breaks at line feeds only."""
    return _LINE.findall(text)


def parse(patch: str) -> list[FilePatch]:
    lines = [_bare(line) for line in split_lines(patch)]
    marks = [line.rstrip() for line in lines]
    # Whatever surrounds the markers, such as a code fence, is ignored.
    if (begin := next((n for n, mark in enumerate(marks) if mark.strip() == _BEGIN), None)) is None:
        raise PatchError(f"A patch starts with the line `{_BEGIN}`.")
    if _END not in marks[begin:]:
        raise PatchError(f"A patch ends with the line `{_END}`.")
    end = marks.index(_END, begin)
    if _BEGIN in marks[end:]:
        raise PatchError("Send one patch in a call. It may change many files.")

    files: list[FilePatch] = []
    for number in range(begin + 1, end):
        if problem := _read_line(lines[number], files):
            raise PatchError(f"Line {number + 1} of the patch, {lines[number][:80]!r}: {problem}.")
    for file in files:
        _drop_padding(file)
        if file.action == "update" and not file.hunks and not file.move_to:
            raise PatchError(f"The update of {file.path} has no changes.")
    if not files:
        raise PatchError("The patch names no file.")
    return files


def _read_line(line: str, files: list[FilePatch]) -> str | None:
    """Add a line to the last of `files`, or return what is wrong with it."""
    if header := _HEADER.fullmatch(line):
        actions: dict[str, Literal["add", "update", "delete"]]
        actions = {"Add": "add", "Update": "update", "Delete": "delete"}
        files.append(FilePatch(action=actions[header[1]], path=header[2].strip()))
        return None if files[-1].path else "the path is missing"
    if not files or files[-1].action == "delete":
        expected = "expected `*** Add File: `, `*** Update File: ` or `*** Delete File: `"
        return expected if line.strip() else None
    file = files[-1]
    if file.action == "add" and line[:1] not in ("+", ""):
        return "each line of a new file starts with `+`"
    if line.startswith(_MOVE):
        file.move_to = line.removeprefix(_MOVE).strip()
        return None if file.move_to else "the path is missing"

    if not file.hunks or (line.startswith("@@") and file.hunks[-1].lines):
        file.hunks.append(Hunk())
    hunk = file.hunks[-1]
    if line.startswith("@@"):
        anchor = line[2:].strip()
        if anchor and not _LINE_NUMBERS.fullmatch(anchor):
            hunk.anchors.append(anchor.removesuffix("@@").rstrip())
    elif line.rstrip() == _END_OF_FILE:
        hunk.at_end = True
    elif line[:1] in ("", " ", "-", "+"):
        hunk.lines.append((line[:1], line[1:]))
    else:
        return "each line of a hunk starts with a space, `-` or `+`"
    return None


def _drop_padding(file: FilePatch) -> None:
    """An empty line is spacing at the end of a hunk, and elsewhere a blank line of the file."""
    blank = "+" if file.action == "add" else " "
    for hunk in file.hunks:
        while hunk.lines and hunk.lines[-1] == ("", ""):
            hunk.lines.pop()
        hunk.lines = [(sign or blank, text) for sign, text in hunk.lines]
    file.hunks = [hunk for hunk in file.hunks if hunk.lines]


def apply(file: FilePatch, text: str) -> str:
    """Keeps the text's byte-order mark, its line ends and its lack of a final one."""
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    lines = split_lines(text.removeprefix(mark))
    newline = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
    bare = [_bare(line) for line in lines]
    if unterminated := bool(lines) and not lines[-1].endswith("\n"):
        lines[-1] += newline

    result: list[str] = []
    position = 0
    for number, hunk in enumerate(file.hunks, 1):
        start = _locate(hunk, bare, position, f"Hunk {number} of {file.path}")
        result += lines[position:start]
        position = start
        for sign, content in hunk.lines:
            if sign == "+":
                result.append(content + newline)
            else:
                result += [lines[position]] if sign == " " else []
                position += 1
    result += lines[position:]
    if unterminated and result:
        result[-1] = _bare(result[-1])
    return mark + "".join(result)


def _bare(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


def _locate(hunk: Hunk, lines: Sequence[str], start: int, name: str) -> int:
    below = start
    for anchor in hunk.anchors:
        if (found := _find([anchor], lines, range(below, len(lines)))) is None:
            raise PatchError(f"{name}: from line {below + 1} on, no line reads {anchor!r}.")
        # A hunk often repeats its anchor as its first line.
        start, below = found, found + 1
    old = hunk.old
    if not old:
        return below if hunk.anchors and not hunk.at_end else len(lines)
    last = len(lines) - len(old)
    places = range(max(start, last) if hunk.at_end else start, last + 1)
    if (found := _find(old, lines, places)) is None:
        raise PatchError(f"{name} does not match. {_nearest_miss(hunk, lines, start)}")
    return found


def _find(wanted: Sequence[str], lines: Sequence[str], places: range) -> int | None:
    for simplify in _COMPARISONS:
        needle = [simplify(line) for line in wanted]
        haystack = [simplify(line) for line in lines]
        for place in places:
            if haystack[place] == needle[0] and haystack[place : place + len(needle)] == needle:
                return place
    return None


def _nearest_miss(hunk: Hunk, lines: Sequence[str], start: int) -> str:
    old = hunk.old

    def agreement(place: int) -> int:
        pairs = enumerate(zip(old, lines[place : place + len(old)], strict=False))
        ended = min(len(old), len(lines) - place)
        return next((count for count, (a, b) in pairs if a.strip() != b.strip()), ended)

    place = max(range(len(lines)), key=agreement, default=0)
    count = agreement(place)
    if count == len(old):
        rule = "Hunks go in the file's order" if place < start else "It is not at the file's end"
        return f"{rule}: these lines are at line {place + 1}."
    if count == 0:
        quoted = "\n".join(line[:200] for line in old[:_QUOTED_LINES])
        return f"These lines are not in the file:\n{quoted}"
    found = repr(lines[place + count][:200]) if place + count < len(lines) else "the file's end"
    return f"At line {place + count + 1} it expects {old[count][:200]!r}, but finds {found}."
