"""The daemon's chores here. They cost one look at the disk while nothing has been recorded."""

import os
from collections.abc import Collection

import structlog
import trio

from treadle.changes.errors import ChangeError
from treadle_config.folders import Folders

log = structlog.get_logger()


async def recover(folders: Folders) -> None:
    """End the spans that a crash left open, before others' changes can be taken for theirs."""

    def end_spans() -> None:
        if any(folders.snapshots.glob("open/*.json")):
            from treadle.changes import journal

            journal.recover_all(folders)

    await trio.to_thread.run_sync(end_spans, abandon_on_cancel=True)


async def forget(folders: Folders, thread_ids: Collection[str]) -> None:
    """Free what these threads, which have been deleted, leave behind."""

    def remove() -> None:
        if os.path.isdir(folders.snapshots):
            from treadle.changes import pruning

            pruning.forget(folders, thread_ids)

    try:
        await trio.to_thread.run_sync(remove, abandon_on_cancel=True)
    except (ChangeError, OSError) as error:
        log.warning("snapshot.failed", problem=str(error))
