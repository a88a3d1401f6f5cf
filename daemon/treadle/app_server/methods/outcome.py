"""Whether a thread has more to do, and if not, how its work ended."""

import attrs

from treadle.app.daemon import Daemon
from treadle.app_server import snapshots
from treadle.app_server.methods.operator import Target, resolve
from treadle.app_server.methods.operator_reports import Report, waiting_on
from treadle.app_server.methods.registry import Call, method
from treadle.store import agenda, paging, replay, schema, unfinished
from treadle.store.catalog import ThreadRow
from treadle.store.paging import Window
from treadle.text.goals import describe_goal
from treadle_core.values.agenda import Agenda
from treadle_core.values.errors import NotStored
from treadle_core.values.ids import ThreadId
from treadle_core.values.items import CommandExecution, Turn
from treadle_core.values.records import TurnStarted


@attrs.frozen(kw_only=True)
class _Stored:
    last_turn: list[Turn] = attrs.field(factory=list)  # without its items; none before the first
    started_ms: int = 0
    shell_command: CommandExecution | None = None
    agenda: Agenda = Agenda()
    awaits_a_daemon: bool = False


@method("treadle/outcome")
async def outcome(call: Call, params: Target) -> object:
    thread_id = await resolve(call.daemon, params.thread)
    if (entry := await snapshots.find_entry(call.daemon, thread_id)) is None:
        raise NotStored(thread_id)
    return await outcome_of(call.daemon, entry)


async def outcome_of(daemon: Daemon, entry: ThreadRow) -> Report:
    """It loads no thread, since loading can set one going."""
    thread_id = entry.info.id
    if at_work := _at_work(daemon, thread_id):
        return at_work
    # Between two daemons, work that the second will take up has not ended.
    manager = daemon.manager
    hands_over = manager.policy.continue_after_restart and (daemon.recovering or manager.draining)
    stored, turns = _Stored(), []
    if not entry.info.ephemeral:
        stored, live = await snapshots.read_turns(
            daemon, entry, lambda db: _read(db, entry, hands_over)
        )
        turns = live.applied_to(stored.last_turn)
    if at_work := _at_work(daemon, thread_id):  # it has begun while that was read
        return at_work
    turn, goal = next(reversed(turns), None), stored.agenda.goal
    # A goal that ended before the last turn began says nothing of how the thread stands.
    if goal and goal.status != "active" and goal.updated_ms < stored.started_ms:
        goal = None
    return {
        "threadId": thread_id,
        "working": stored.awaits_a_daemon or (turn is not None and turn.status == "inProgress"),
        "waitingOn": None,
        "ownerPid": daemon.database.owners.other_pid(entry.owner),
        "turn": turn and snapshots.viewed(turn, "notLoaded"),
        "shellCommand": stored.shell_command,
        "goal": goal and describe_goal(thread_id, goal),
        "queued": len(stored.agenda.queue),
    }


def _at_work(daemon: Daemon, thread_id: ThreadId) -> Report | None:
    if (thread := daemon.manager.peek(thread_id)) is None:
        return None
    if not (busy := [each for each in (thread, *thread.descendants()) if each.working.value]):
        return None
    waits = [wait for each in busy if (wait := waiting_on(each))]
    planned = thread.state.agenda.value
    return {
        "threadId": thread_id,
        "working": True,
        # What needs a person comes first, wherever in the tree it is.
        "waitingOn": min(waits, key=lambda wait: not wait["request"], default=None),
        "ownerPid": None,
        "goal": planned.goal and describe_goal(thread_id, planned.goal),
        "queued": len(planned.queue),
    }


def _read(db: schema.Connection, entry: ThreadRow, hands_over: bool) -> _Stored:
    """Of the last turn's items, which may be thousands, only the first."""
    thread_id = entry.info.id
    waiting = unfinished.find(db) if hands_over else []
    stored = _Stored(
        agenda=agenda.read(db, thread_id),
        awaits_a_daemon=any(thread_id in (row.info.id, row.info.session_id) for row in waiting),
    )
    starts = replay.records(db, thread_id, TurnStarted, "kind = 'start' ORDER BY seq DESC LIMIT 1")
    if not starts:
        return stored
    last = paging.turns(db, thread_id, Window(limit=1, descending=True), "none")
    stored = attrs.evolve(stored, last_turn=last.data, started_ms=starts[0].at_ms)
    first = paging.items(db, thread_id, Window(limit=1, descending=False), starts[0].turn_id)
    for record in first.data:
        if isinstance(item := record.item, CommandExecution) and item.source == "userShell":
            return attrs.evolve(stored, shell_command=item)
    return stored
