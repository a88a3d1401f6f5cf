"""Where rendered lines go. Everything here may block or raise OSError, on the writer's thread."""

import fcntl
import os
import select
import socket
import stat
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from treadle.logs.formats import Entry

STDERR = 2
JOURNAL_SOCKET = "/run/systemd/journal/socket"
MAX_WRITE_BYTES = select.PIPE_BUF  # up to this, a pipe keeps one writer's lines from another's


class Output(NamedTuple):
    render: Callable[[Entry], bytes]
    # Takes lines off the queue as it writes them, so what is left after a failure was lost.
    write: Callable[[deque[bytes]], None]


def stderr_is_journal(environ: Mapping[str, str]) -> bool:
    """The variable alone proves nothing: children inherit it, whatever their stderr is."""
    try:
        stream = os.fstat(STDERR)
    except OSError:
        return False
    matches = environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return matches and os.path.exists(JOURNAL_SOCKET)


def write_to_journal(lines: deque[bytes]) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        while lines:
            journal.sendto(lines[0], JOURNAL_SOCKET)
            lines.popleft()


def write_to_stderr(lines: deque[bytes]) -> None:
    # Not through sys.stderr, whose lock a stalled write would hold against the exit.
    while lines:
        _write_some(STDERR, lines, MAX_WRITE_BYTES)


class RotatingFile:
    """Keeps the file and one predecessor, FILE.1. Several daemons may share them.

    The file is opened for each batch, so it can be moved, deleted or made writable at any time.
    """

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._max_bytes = max_bytes

    def write(self, lines: deque[bytes]) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        while lines:
            fd = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX)
                self._append_or_rotate(fd, lines)
            finally:
                os.close(fd)

    def _append_or_rotate(self, fd: int, lines: deque[bytes]) -> None:
        status = os.fstat(fd)
        path = self._path.resolve()
        room = self._max_bytes - status.st_size
        if len(lines[0]) <= room or not status.st_size or not stat.S_ISREG(status.st_mode):
            _write_some(fd, lines, room)
        elif path.exists() and os.path.samestat(status, path.stat()):  # else another was first
            path.replace(f"{path}.1")


def _write_some(fd: int, lines: deque[bytes], max_bytes: int) -> None:
    """Write the first line, and with it as many more as fit."""
    data, count = bytearray(), 0
    for line in lines:
        if count and len(data) + len(line) > max_bytes:
            break
        data += line
        count += 1
    while data:
        try:
            del data[: os.write(fd, data)]
        except BlockingIOError:  # whoever shares the descriptor has made it non-blocking
            select.select([], [fd], [])
    for _ in range(count):
        lines.popleft()
