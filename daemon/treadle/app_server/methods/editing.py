"""Changing what is stored of a thread."""

import contextlib
from typing import Any

import attrs

from treadle.app_server import snapshots
from treadle.app_server.methods import overrides
from treadle.app_server.methods.registry import Call, ThreadParams, method
from treadle.models import responses_items
from treadle.store import catalog, editing, paging, replay
from treadle.store.catalog import ThreadRow
from treadle.text.codec import ABSENT, Absent
from treadle.tools.terminals import end_all
from treadle_core.threads import ops
from treadle_core.values.errors import NotLoaded, NotStored, Refusal
from treadle_core.values.ids import ThreadId, TurnId
from treadle_core.values.items import Json

MAX_NAME_CHARACTERS = 1000


@attrs.frozen(kw_only=True)
class NameParams:
    thread_id: ThreadId
    name: str


@method("thread/name/set", in_order=True)
async def set_name(call: Call, params: NameParams) -> None:
    if not 0 < len(name := params.name.strip()) <= MAX_NAME_CHARACTERS:
        raise Refusal(f"a thread's name must have 1 to {MAX_NAME_CHARACTERS} characters")
    thread = call.daemon.manager.peek(params.thread_id)
    if thread and thread.info.ephemeral:
        thread.state.info = attrs.evolve(thread.info, name=name)
    else:
        await _describe(call, params.thread_id, {"name": name})
    call.reply({})
    change = {"threadId": params.thread_id, "threadName": name}
    call.hub.broadcast("thread/name/updated", change)


@attrs.frozen(kw_only=True)
class GitChanges:
    """Null clears a field."""

    branch: str | Absent | None = ABSENT
    origin_url: str | Absent | None = ABSENT
    sha: str | Absent | None = ABSENT


@attrs.frozen(kw_only=True)
class MetadataParams:
    thread_id: ThreadId
    git_info: GitChanges


@method("thread/metadata/update", in_order=True)
async def update_metadata(call: Call, params: MetadataParams) -> object:
    changes = attrs.asdict(params.git_info, filter=lambda _, value: value is not ABSENT)
    columns = {catalog.GIT_COLUMNS[name]: value for name, value in changes.items()}
    entry = await _describe(call, params.thread_id, columns)
    return {"thread": snapshots.thread_object(call.daemon, entry)}


async def _describe(call: Call, thread_id: ThreadId, columns: dict[str, Any]) -> ThreadRow:
    daemon = call.daemon
    async with daemon.edit_lock(thread_id):
        entry = await daemon.database.write(
            thread_id, lambda db: catalog.updated(db, thread_id, columns, daemon.database.owners)
        )
        # A thread that is just being loaded may have read its description before this change.
        with contextlib.suppress(NotLoaded):
            thread, info = await daemon.manager.find(thread_id), entry.info
            thread.state.info = attrs.evolve(thread.info, name=info.name, git_info=info.git_info)
    return entry


@method("thread/settings/update", in_order=True, experimental=True)
async def update_settings(call: Call, params: ThreadParams) -> None:
    await call.submit(params.thread_id, ops.ChangeSettings(overrides.adjustment(call)))


@attrs.frozen(kw_only=True)
class InjectParams:
    thread_id: ThreadId
    items: tuple[Json, ...]


@method("thread/inject_items", in_order=True)
async def inject_items(call: Call, params: InjectParams) -> None:
    entries = tuple(map(responses_items.from_item, params.items))
    await call.submit(params.thread_id, ops.Inject(entries))


@attrs.frozen(kw_only=True)
class RevertParams:
    thread_id: ThreadId
    before_turn_id: TurnId


@method("thread/revert", in_order=True)
async def revert(call: Call, params: RevertParams) -> None:
    daemon, thread_id = call.daemon, params.thread_id
    entry = await _revert(call, thread_id, params.before_turn_id)
    turns, items = await daemon.database.read(
        lambda db: [paging.cursor_from_last(db, thread_id, kind) for kind in ("start", "item")]
    )
    shown = snapshots.thread_object(daemon, entry)
    call.reply({"thread": shown, "turnsBackwardsCursor": turns, "itemsBackwardsCursor": items})
    call.hub.broadcast("thread/reverted", {"threadId": thread_id})


@attrs.frozen(kw_only=True)
class RollbackParams:
    thread_id: ThreadId
    num_turns: int


@method("thread/rollback", in_order=True)
async def rollback(call: Call, params: RollbackParams) -> None:
    """What `thread/revert` was called in older clients: it counts turns, and returns the rest."""
    daemon, thread_id = call.daemon, params.thread_id
    if params.num_turns < 1:
        raise Refusal("Invalid request: `numTurns` must be at least 1")
    first = await daemon.database.read(
        lambda db: editing.nth_last_turn(db, thread_id, params.num_turns)
    )
    if first is None:
        raise Refusal(f"thread {thread_id} has no stored turn to roll back")
    entry = await _revert(call, thread_id, first)
    stored, live = await snapshots.read_turns(daemon, entry, lambda db: replay.turns(db, thread_id))
    call.reply({"thread": snapshots.thread_object(daemon, entry, live.applied_to(stored))})
    call.hub.broadcast("thread/reverted", {"threadId": thread_id})


async def _revert(call: Call, thread_id: ThreadId, before: TurnId) -> ThreadRow:
    daemon = call.daemon
    thread = await daemon.manager.load(thread_id)
    terminals, feed = daemon.resources.of(thread_id).context.terminals, call.hub.feed(thread)
    with thread.in_use():
        await thread.submit(
            ops.Revert(before), lambda _: feed.forget_recent(), call.request.traceparent
        )
        # Nobody would know of a command whose turn is gone, and so nobody would ever end it.
        if running := terminals.running():
            dropped = await daemon.database.read(
                lambda db: [
                    each
                    for each in running
                    if not editing.seq_of(db, thread_id, each.turn_id, "start")
                ]
            )
            await end_all(dropped)
    return snapshots.entry_of(thread)


@method("thread/archive", in_order=True)
async def archive(call: Call, params: ThreadParams) -> None:
    database, thread_id = call.daemon.database, params.thread_id
    # Stored first, so that a thread with no turn yet is still there once it has been closed.
    await database.write(thread_id, lambda db: catalog.get(db, thread_id))
    await call.daemon.manager.close(thread_id)
    members = await database.write(
        thread_id, lambda db: editing.set_archived(db, thread_id, True, database.owners)
    )
    _announce(call, {}, "thread/archived", members)


@method("thread/unarchive", in_order=True)
async def unarchive(call: Call, params: ThreadParams) -> None:
    database, thread_id = call.daemon.database, params.thread_id
    members = await database.write(
        thread_id, lambda db: editing.set_archived(db, thread_id, False, database.owners)
    )
    entry = await database.read(lambda db: catalog.get(db, thread_id), catch_up=False)
    shown = snapshots.thread_object(call.daemon, entry)
    _announce(call, {"thread": shown}, "thread/unarchived", members)


@method("thread/delete", in_order=True)
async def delete(call: Call, params: ThreadParams) -> None:
    database, thread_id = call.daemon.database, params.thread_id
    thread = call.daemon.manager.peek(thread_id)
    await call.daemon.manager.close(thread_id)
    try:
        members = await database.write(
            thread_id, lambda db: editing.delete(db, thread_id, database.owners)
        )
    except NotStored:
        if thread is None:
            raise
        members = [thread_id]
    _announce(call, {}, "thread/deleted", members)


def _announce(call: Call, result: object, name: str, members: list[ThreadId]) -> None:
    call.reply(result)
    for member in members:
        call.hub.broadcast(name, {"threadId": member})
