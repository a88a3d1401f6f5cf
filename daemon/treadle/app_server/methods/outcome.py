"""Whether a thread has more to do, and if not, how its last turn ended."""

from treadle.app_server import snapshots
from treadle.app_server.methods.history import TurnsPageParams
from treadle.app_server.methods.operator import Target, resolve
from treadle.app_server.methods.operator_reports import waiting_on
from treadle.app_server.methods.registry import Call, method
from treadle.store.catalog import ThreadRow
from treadle_core.values.errors import NotStored
from treadle_core.values.ids import ThreadId
from treadle_core.values.items import CommandExecution, Turn


@method("treadle/outcome")
async def outcome(call: Call, params: Target) -> object:
    """It loads no thread, since loading can set one going."""
    daemon = call.daemon
    thread_id = await resolve(daemon, params.thread)
    if not (at_work := _at_work(call, thread_id)):
        if (entry := await snapshots.find_entry(daemon, thread_id)) is None:
            raise NotStored(thread_id)
        turn = None if entry.info.ephemeral else await _last_turn(call, entry)
        # Work may have begun while that was read.
        at_work = _at_work(call, thread_id)
    if at_work:
        return {"threadId": thread_id, "ownerPid": None, **at_work}
    assert entry is not None
    first = turn.items[0] if turn and turn.items else None
    is_shell = isinstance(first, CommandExecution) and first.source == "userShell"
    return {
        "threadId": thread_id,
        "working": turn is not None and turn.status == "inProgress",
        "waitingOn": None,
        "ownerPid": daemon.database.owners.other_pid(entry.owner),
        "turn": turn and snapshots.viewed(turn, "summary"),
        "shellCommand": first if is_shell else None,
    }


def _at_work(call: Call, thread_id: ThreadId) -> dict[str, object] | None:
    thread = call.daemon.manager.peek(thread_id)
    tree = (thread, *thread.descendants()) if thread else ()
    if not (busy := [each for each in tree if each.working.value]):
        return None
    waits = [wait for each in busy if (wait := waiting_on(each))]
    # What needs a person comes first, wherever in the tree it is.
    return {
        "working": True,
        "waitingOn": min(waits, key=lambda wait: not wait["request"], default=None),
    }


async def _last_turn(call: Call, entry: ThreadRow) -> Turn | None:
    wanted = TurnsPageParams(limit=1, items_view="full")
    page, live = await snapshots.read_turns(
        call.daemon, entry, lambda db: wanted.read(db, entry.info.id)
    )
    return next(iter(wanted.shown(page, live, add_new=True).data), None)
