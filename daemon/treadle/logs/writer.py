"""The bounded queue between those who log and the one thread that writes."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

from treadle.logs import formats
from treadle.logs.sinks import Output

MAX_QUEUED_BYTES = 4 * 2**20
# After a write the thread rests this long, so that a burst of lines wakes it once.
BATCH_SECONDS = 0.02
EXIT_WAIT_SECONDS = 0.5


class Writer:
    """Lines that do not fit or cannot be written are counted, and reported when writing resumes.

    The `fallback` is told once each time that the output stops working.
    """

    def __init__(self, output: Output, fallback: Output | None = None) -> None:
        self._output = output
        self._fallback = fallback
        self._lock = threading.Lock()
        self._lines: deque[bytes] = deque()
        self._queued_bytes = 0
        self._overflowed = 0
        self._has_lines = threading.Event()
        self._closing = threading.Event()
        self._failing = False

    def put(self, entry: formats.Entry) -> None:
        line = self._output.render(entry)
        with self._lock:
            if self._queued_bytes + len(line) <= MAX_QUEUED_BYTES:
                self._lines.append(line)
                self._queued_bytes += len(line)
            else:
                self._overflowed += 1
        if not self._has_lines.is_set():
            self._has_lines.set()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="log writer", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._closing.set()
            self._has_lines.set()
            thread.join(EXIT_WAIT_SECONDS)

    def _run(self) -> None:
        lost = 0
        while True:
            self._has_lines.wait()
            self._has_lines.clear()
            last_batch = self._closing.is_set()
            with self._lock:
                lines, self._lines = self._lines, deque()
                lost += self._overflowed
                self._queued_bytes = self._overflowed = 0
            if not self._write(lines):
                lost += len(lines)
            elif lost and self._write(_warning(self._output, "log.dropped", lines=lost)):
                lost = 0
            if last_batch:
                return
            self._closing.wait(BATCH_SECONDS)

    def _write(self, lines: deque[bytes]) -> bool:
        if not lines:
            return True
        try:
            self._output.write(lines)
        except OSError as error:
            if self._fallback and not self._failing:
                with contextlib.suppress(OSError):
                    warning = _warning(self._fallback, "log.unwritable", error=str(error))
                    self._fallback.write(warning)
            self._failing = True
        else:
            self._failing = False
        return not self._failing


def _warning(output: Output, event: str, **fields: object) -> deque[bytes]:
    return deque([output.render(formats.entry("warning", {"event": event, **fields}))])
