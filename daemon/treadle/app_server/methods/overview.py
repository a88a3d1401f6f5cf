"""The list behind `treadle threads`: how each thread stands, and what it has changed and spent."""

import os
from collections.abc import Sequence

import attrs
import trio

from treadle.app.daemon import Daemon
from treadle.app_server import snapshots
from treadle.app_server.methods.operator_reports import Report
from treadle.app_server.methods.outcome import outcome_of
from treadle.app_server.methods.registry import Call, method, page_size
from treadle.changes import summaries, worktrees
from treadle.sandbox.paths import is_within
from treadle.store import ledger, listing, schema
from treadle.store.catalog import ThreadRow
from treadle.store.paging import Window
from treadle_config.folders import Folders


@attrs.frozen(kw_only=True)
class ListParams:
    limit: int
    cursor: str | None = None
    within: str | None = None  # a directory
    since_ms: int = 0


@method("treadle/threads")
async def list_threads(call: Call, params: ListParams) -> Report:
    """Work that is under way counts as recent, however long ago it began."""
    daemon = call.daemon
    cwds = await _directories(daemon, params.within) if params.within else None
    if cwds == []:
        return {"threads": [], "nextCursor": None}
    busy = {
        member.id: member.info.updated_ms
        for thread in daemon.manager.threads
        if thread.working.value
        for member in thread.lineage()
    }
    window = Window(cursor=params.cursor, limit=page_size(params.limit, 1), descending=True)

    def read(db: schema.Connection) -> tuple[list[tuple[ThreadRow, ledger.Total]], str | None]:
        page = listing.threads(db, listing.Filter(cwds=cwds or ()), window, by_update=True)
        earliest_ms = min([params.since_ms, *busy.values()])
        is_last = any(row.info.updated_ms < earliest_ms for row in page.data)
        return [
            (listing.with_title(db, row), ledger.total_of_tree(db, row.info.id))
            for row in page.data
            if row.info.updated_ms >= params.since_ms or row.info.id in busy
        ], None if is_last else page.next_cursor

    rows, cursor = await daemon.database.read(read)
    ids = [row.info.id for row, _ in rows]
    changes = await trio.to_thread.run_sync(summaries.of_threads, daemon.folders, ids)
    threads = [
        {"standing": await outcome_of(daemon, row), "spent": spent}
        | {"changes": changes.get(row.info.id)}
        | snapshots.thread_object(daemon, row)
        for row, spent in rows
    ]
    return {"threads": threads, "nextCursor": cursor}


async def _directories(daemon: Daemon, top: str) -> list[str]:
    known = await daemon.database.read(listing.directories)
    return await trio.to_thread.run_sync(
        _within, daemon.folders, known, top, abandon_on_cancel=True
    )


def _within(folders: Folders, directories: Sequence[str], top: str) -> list[str]:
    """A worktree also counts as being where it was started from."""
    top = os.path.realpath(top)
    ours = [each.path for each in worktrees.every(folders) if is_within(each.origin, top)]
    real = {directory: os.path.realpath(directory) for directory in directories}
    return [each for each in real if any(is_within(real[each], place) for place in (top, *ours))]
