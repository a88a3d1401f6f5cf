"""Takes up the work that an earlier daemon was cut off in, through the ordinary load and submit."""

import structlog

from treadle.app.daemon import Daemon
from treadle.store import catalog
from treadle_core.threads import ops
from treadle_core.threads.submissions import MAX_CONTINUATIONS
from treadle_core.values.errors import Refusal
from treadle_core.values.ids import ThreadId

log = structlog.get_logger()


async def continue_unfinished(daemon: Daemon) -> None:
    try:
        unfinished = await daemon.database.read(
            lambda db: catalog.unfinished(db, MAX_CONTINUATIONS)
        )
    except Refusal:
        return  # the store has logged why
    for thread_id, owner in unfinished:
        if not daemon.database.owners.other_pid(owner):
            await _continue(daemon, thread_id)


async def _continue(daemon: Daemon, thread_id: ThreadId) -> None:
    try:
        thread = await daemon.manager.load(thread_id)
        turn_id = await thread.submit(ops.Continue())
    except Refusal as refusal:
        log.warning("work.not_continued", thread_id=thread_id, reason=refusal.message)
    else:
        log.info("work.continued", **thread.state.log_ids(turn_id))
