"""What can be done to a thread as a whole. Each of these raises Refusal or is on disk."""

import contextlib
import os
from collections.abc import Callable, Mapping

import attrs

from treadle.app.daemon import Daemon
from treadle.changes import upkeep
from treadle.prompt.git_info import read_git_info
from treadle.resources import safeguards
from treadle.resources.safeguards import Safeguards
from treadle.store import agenda, catalog, editing, forking, replay, schema
from treadle.store.catalog import ThreadRow
from treadle.tools.terminals import end_all
from treadle_config.errors import SettingsError
from treadle_config.loader import Configuration
from treadle_core.ports import StoredThread
from treadle_core.state.conversation import paired
from treadle_core.threads import ops
from treadle_core.threads.thread import Thread
from treadle_core.values.errors import NotLoaded, NotStored, Refusal
from treadle_core.values.history import as_cut_off
from treadle_core.values.ids import ThreadId, TurnId
from treadle_core.values.items import Turn
from treadle_core.values.settings import GitInfo, ThreadSettings
from treadle_core.values.settings_patch import SettingsPatch

MAX_NAME_CHARACTERS = 1000


@attrs.frozen
class Site:
    """What the disk says of a new thread's directory."""

    safeguards: Safeguards
    git_info: GitInfo | None


async def survey(daemon: Daemon, cwd: str, own_keys: Mapping[str, object]) -> Site:
    """All in one trip to a worker thread, as a trip costs more than the looking does."""

    def look(configuration: Configuration) -> Site:
        if not os.path.isdir(cwd):
            raise Refusal(f"Invalid request: `cwd`: {cwd} is not a directory")
        return Site(safeguards.read(configuration, cwd, own_keys), read_git_info(cwd))

    try:
        cwd.encode()
    except UnicodeEncodeError:
        raise Refusal(f"the name of the directory {cwd!a} is not UTF-8") from None
    try:
        return await daemon.read_afresh(look)
    except SettingsError as error:
        raise Refusal(f"Invalid request: {error}") from None


async def start(
    daemon: Daemon,
    site: Site,
    settings: ThreadSettings,
    *,
    ephemeral: bool,
    label: str | None,
    source: str,
) -> Thread:
    info = attrs.evolve(
        daemon.manager.describe_new(),
        ephemeral=ephemeral,
        thread_source=label,
        source=source,
        git_info=site.git_info,
    )
    with daemon.loaded.already_read(info.id, site.safeguards):
        return await daemon.manager.start(info, settings)


@attrs.frozen(kw_only=True)
class Fork:
    source: ThreadId
    cut: editing.Cut
    patch: SettingsPatch
    ephemeral: bool
    label: str | None
    kind: str  # the new thread's `source`
    with_turns: bool
    with_goal: bool  # which then waits for the first turn


async def fork(daemon: Daemon, wanted: Fork) -> tuple[Thread, list[Turn]]:
    """The new thread, which is registered silently, and the turns that it starts with."""
    database, manager, source = daemon.database, daemon.manager, wanted.source
    manager.admit()
    if (loaded := manager.peek(source)) and loaded.info.ephemeral:
        raise Refusal("an ephemeral thread keeps no history to fork")
    row = await database.write(source, lambda db: catalog.get(db, source))
    settings = await database.read(lambda db: _confined_settings(db, row), catch_up=False)
    own_keys = {**settings.config, **wanted.patch.config}
    project = await daemon.project_at(wanted.patch.cwd or settings.cwd, own_keys)
    settings = daemon.setup.patched(settings, wanted.patch, project)
    info = attrs.evolve(
        manager.describe_new(),
        forked_from_id=source,
        ephemeral=wanted.ephemeral,
        thread_source=wanted.label,
        source=wanted.kind,
        preview=row.info.preview,
        git_info=row.info.git_info,
    )

    def end(db: schema.Connection) -> int:
        return editing.seq_of_cut(db, source, wanted.cut, database.owners)

    def turns(db: schema.Connection, of: ThreadId, before: int) -> list[Turn]:
        stored = replay.sealed_turns(db, of, before) if wanted.with_turns else []
        # Whatever was left open goes on in the source, if anywhere, and never in the fork.
        return list(map(as_cut_off, stored))

    def read_source(db: schema.Connection) -> tuple[StoredThread, list[Turn]]:
        return replay.stored_thread(db, source, end(db)), turns(db, source, end(db))

    if info.ephemeral:
        stored, shown = await database.read(read_source)
        return await manager.start(info, settings, paired(stored.entries), stored.briefing), shown
    await forking.fork(database, source, wanted.cut, info, settings)
    try:
        if wanted.with_goal:
            await database.write(info.id, lambda db: agenda.copy_goal(db, source, info.id))
        shown = await database.read(
            lambda db: turns(db, info.id, replay.END_OF_TIME), catch_up=False
        )
        return await manager.load(info.id, silently=True), shown
    except Refusal:
        with contextlib.suppress(Refusal):  # the first one is what the client needs to hear
            await delete(daemon, info.id)
        raise


def _confined_settings(db: schema.Connection, row: ThreadRow) -> ThreadSettings:
    """A fork has no parent, so it must not get more than a sub-agent has under its own."""
    settings = catalog.settings_of(db, row)
    parent = catalog.find(db, row.info.parent_id) if row.info.parent_id else None
    return settings.within(_confined_settings(db, parent)) if parent else settings


async def rename(daemon: Daemon, thread_id: ThreadId, name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise Refusal(f"a thread's name must have 1 to {MAX_NAME_CHARACTERS} characters")
    thread = daemon.manager.peek(thread_id)
    if thread and thread.info.ephemeral:
        thread.state.describe(name=name, git_info=thread.info.git_info)
    else:
        await _describe(daemon, thread_id, {"name": name})


async def set_git_info(
    daemon: Daemon, thread_id: ThreadId, fields: Mapping[str, str | None]
) -> ThreadRow:
    columns = {catalog.GIT_COLUMNS[name]: value for name, value in fields.items()}
    return await _describe(daemon, thread_id, columns)


async def _describe(
    daemon: Daemon, thread_id: ThreadId, columns: Mapping[str, object]
) -> ThreadRow:
    async with daemon.edit_lock(thread_id):
        row = await daemon.database.write(
            thread_id, lambda db: catalog.updated(db, thread_id, columns, daemon.database.owners)
        )
        # A thread that is just being loaded may have read its description before this change.
        with contextlib.suppress(NotLoaded):
            thread = await daemon.manager.find(thread_id)
            thread.state.describe(name=row.info.name, git_info=row.info.git_info)
    return row


async def revert(
    daemon: Daemon,
    thread: Thread,
    before: TurnId,
    on_reverted: Callable[[], None],
    traceparent: str | None,
) -> None:
    """Drop a turn and all after it. `on_reverted` is called before any later event."""
    terminals = daemon.loaded.of(thread.id).context.terminals
    with thread.in_use():
        await thread.submit(ops.Revert(before), lambda _: on_reverted(), traceparent)
        # Nobody would know of a command whose turn is gone, and so nobody would ever end it.
        if running := terminals.running():
            dropped = await daemon.database.read(
                lambda db: [
                    each
                    for each in running
                    if not editing.seq_of(db, thread.id, each.turn_id, "start")
                ]
            )
            await end_all(dropped)


async def archive(daemon: Daemon, thread_id: ThreadId) -> list[ThreadId]:
    """Returns the thread and its sub-agents, as do `unarchive` and `delete`."""
    database = daemon.database
    # Stored first, so that a thread with no turn yet is still there once it has been closed.
    await database.write(thread_id, lambda db: catalog.get(db, thread_id))
    await daemon.manager.close(thread_id)
    return await database.write(
        thread_id, lambda db: editing.set_archived(db, thread_id, True, database.owners)
    )


async def unarchive(daemon: Daemon, thread_id: ThreadId) -> list[ThreadId]:
    database = daemon.database
    return await database.write(
        thread_id, lambda db: editing.set_archived(db, thread_id, False, database.owners)
    )


async def delete(daemon: Daemon, thread_id: ThreadId) -> list[ThreadId]:
    database, was_loaded = daemon.database, daemon.manager.peek(thread_id) is not None
    await daemon.manager.close(thread_id)
    try:
        deleted = await database.write(
            thread_id, lambda db: editing.delete(db, thread_id, database.owners)
        )
    except NotStored:
        if was_loaded:
            return [thread_id]
        raise
    finally:
        database.sweep()
    await upkeep.forget(daemon.folders, deleted)
    return deleted
