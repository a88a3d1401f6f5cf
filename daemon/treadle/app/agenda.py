"""Reading and editing a thread's goal and queue. Neither loads the thread."""

import contextlib
from collections.abc import Callable, Sequence

import attrs

from treadle.app.daemon import Daemon
from treadle.models.memory import ThreadMemory
from treadle.store import agenda as stored
from treadle.store import catalog, schema
from treadle.tools.goals import GOALS_ARE_OFF
from treadle_config.settings import Settings
from treadle_core.tasks.metering import require_price
from treadle_core.threads import ops
from treadle_core.threads.thread import Thread
from treadle_core.values.agenda import Agenda, Edit, SetGoal, edited
from treadle_core.values.entries import Message
from treadle_core.values.errors import ModelError, NotLoaded, Refusal
from treadle_core.values.ids import ItemId, ThreadId
from treadle_core.values.items import UserInput, UserMessage
from treadle_core.values.records import Input
from treadle_core.values.settings import ThreadSettings


@attrs.frozen
class Edited:
    before: Agenda
    after: Agenda
    was_loaded: bool  # in which case the thread announces the change itself


async def read(daemon: Daemon, thread_id: ThreadId) -> Agenda:
    def query(db: schema.Connection) -> Agenda:
        _unarchived(db, thread_id)
        return stored.read(db, thread_id)

    thread = await _loaded(daemon, thread_id)
    return thread.state.agenda.value if thread else await daemon.database.read(query)


async def edit(
    daemon: Daemon, thread_id: ThreadId, change: Edit, on_saved: Callable[[Edited], None]
) -> None:
    """`on_saved` is called before any event that follows from the edit."""
    clock, owners = daemon.manager.ports.clock, daemon.database.owners
    if isinstance(change, SetGoal):
        await _check_goal(daemon, thread_id, change)

    def edit_stored(db: schema.Connection) -> Edited | None:
        row = _unarchived(db, thread_id)
        catalog.require_unowned(row, owners)
        if row.owner == owners.token:
            return None  # it has begun to load meanwhile
        before = stored.read(db, thread_id)
        after = edited(before, change, now_ms=clock.now_ms(), new_id=clock.new_id())
        stored.write(db, thread_id, after.change_from(before))
        return Edited(before, after, was_loaded=False)

    while (thread := await _loaded(daemon, thread_id)) is None:
        if result := await daemon.database.write(thread_id, edit_stored):
            return on_saved(result)
    agenda = thread.state.agenda
    await thread.submit(
        ops.EditAgenda(change),
        lambda _: on_saved(Edited(agenda.before_edit, agenda.value, was_loaded=True)),
    )
    return None


async def pause_goal(daemon: Daemon, thread_id: ThreadId) -> Edited | None:
    """None if the thread has no goal that is active."""
    thread, results = daemon.manager.peek(thread_id), list[Edited]()
    goal = (thread.state.agenda.value if thread else await read(daemon, thread_id)).goal
    if goal and goal.status == "active":
        await edit(daemon, thread_id, SetGoal(status="paused"), results.append)
    return next(iter(results), None)


async def queue_entry(
    daemon: Daemon,
    thread_id: ThreadId,
    content: Sequence[UserInput],
    *,
    entry_id: ItemId,
    client_id: str | None,
) -> Input:
    """Its files are read now, so nothing can keep it from starting later."""
    parts = await daemon.resources.read_input(*await _settings(daemon, thread_id), content)
    item = UserMessage(id=entry_id, content=tuple(content), client_id=client_id)
    return Input(id=entry_id, entries=(Message(role="user", content=parts),), item=item)


async def _check_goal(daemon: Daemon, thread_id: ThreadId, change: SetGoal) -> None:
    if change.status == "paused" and change.objective is None:
        return  # stopping a goal needs no leave
    settings, configured = await _settings(daemon, thread_id)
    if not configured.features.goals:
        raise Refusal(GOALS_ARE_OFF)
    if change.limits and await _is_sub_agent(daemon, thread_id):
        raise Refusal("a sub-agent has its parent's limits, so its goal can have no others")
    limits = daemon.resources.limits_for(configured).overridden_by(change.limits)
    if limits.on_cost:
        with contextlib.suppress(ModelError):  # it is the turn that fails for want of a model
            model = daemon.providers.model(settings, configured, ThreadMemory())
            await require_price(limits, model, settings)


async def _is_sub_agent(daemon: Daemon, thread_id: ThreadId) -> bool:
    if thread := daemon.manager.peek(thread_id):
        return thread.parent is not None
    row = await daemon.database.read(lambda db: catalog.get(db, thread_id))
    return row.info.parent_id is not None


async def _settings(daemon: Daemon, thread_id: ThreadId) -> tuple[ThreadSettings, Settings]:
    if thread := await _loaded(daemon, thread_id):
        own = thread.settings
    else:
        own = await daemon.database.read(
            lambda db: catalog.settings_of(db, _unarchived(db, thread_id))
        )
    return own, daemon.resources.settings_for(own, await daemon.resources.read_safeguards(own))


async def _loaded(daemon: Daemon, thread_id: ThreadId) -> Thread | None:
    with contextlib.suppress(NotLoaded):
        thread = await daemon.manager.find(thread_id)
        if thread.info.ephemeral:
            raise Refusal("an ephemeral thread can have neither a goal nor a queue")
        if not thread.closing:
            return thread
        await thread.terminated.wait()
    return None


def _unarchived(db: schema.Connection, thread_id: ThreadId) -> catalog.ThreadRow:
    if (row := catalog.get(db, thread_id)).archived:
        raise Refusal(f"thread {thread_id} is archived; unarchive it first")
    return row
