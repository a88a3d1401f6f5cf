"""A command's output as a model gets it: as a terminal would show it, and cut if it is long.

What is cut is saved whole in a temporary file, which the model can search with its next command.
"""

import contextlib
import os
import tempfile

import attrs
import trio

from treadle.text.excerpt import Excerpt
from treadle.text.screen import rendered
from treadle.tools.worker import Worker

MODEL_OUTPUT_BYTES = 64 * 1024
SAVED_OUTPUT_BYTES = 8 * 2**20
MAX_SAVED_OUTPUTS = 16  # for a thread; the oldest file gives way
_SHORT_BYTES = 4096  # rendered in less time than handing it to a worker thread takes
_REMOVAL_SECONDS = 2


@attrs.define(eq=False)
class LongOutputs:
    """One thread's. Whoever makes one must `aclose` it."""

    _worker: Worker
    _paths: list[str] = attrs.field(factory=list, init=False)

    async def for_model(self, output: Excerpt, limit_bytes: int) -> str:
        limit = min(limit_bytes, MODEL_OUTPUT_BYTES)
        if output.total_bytes <= _SHORT_BYTES and len(shown := rendered(output.content())) <= limit:
            return shown.decode(errors="replace")
        return await self._worker.run(lambda: self._cut(output, limit))

    async def aclose(self) -> None:
        if self._paths:
            with trio.move_on_after(_REMOVAL_SECONDS, shield=True):
                await trio.to_thread.run_sync(self._keep_at_most, 0, abandon_on_cancel=True)

    def _cut(self, output: Excerpt, limit: int) -> str:
        shown = rendered(output.content())
        if len(shown) <= limit:
            return shown.decode(errors="replace")
        whole = output.total_bytes <= output.limit_bytes
        try:
            saved = (
                "All of it is" if whole else f"Its two ends, {SAVED_OUTPUT_BYTES >> 20} MiB, are"
            )
            where = f"{saved} in {self._save(shown)} for you to search or read in parts."
        except OSError as error:
            where = f"It could not be saved ({error.strerror}). Run it again through grep or tail."
        head, tail = shown[: limit // 2], shown[len(shown) - (limit - limit // 2) :]
        missing = len(shown) - limit + max(output.total_bytes - output.limit_bytes, 0)
        note = f"\n[... {missing:,} bytes left out. {where} ...]\n"
        return head.decode(errors="replace") + note + tail.decode(errors="replace")

    def _save(self, content: bytes) -> str:
        descriptor, path = tempfile.mkstemp(prefix="treadle-output-", suffix=".txt")
        self._paths.append(path)
        with open(descriptor, "wb") as file:
            file.write(content)
        self._keep_at_most(MAX_SAVED_OUTPUTS)
        return path

    def _keep_at_most(self, count: int) -> None:
        while len(self._paths) > count:
            with contextlib.suppress(OSError, IndexError):  # a command or another call was first
                os.unlink(self._paths.pop(0))
