"""What an operator can read. Nothing here loads a thread or changes one.

Each report on live state is made without an await, so all its parts are of one moment. As on the
rest of the wire, times are Unix seconds unless their name ends in `Ms`.
"""

import contextlib
import os
from collections.abc import Iterator

import attrs
import trio

from treadle import __version__
from treadle.app.daemon import Daemon
from treadle.app_server import notifications
from treadle.app_server.hub import Hub
from treadle.app_server.methods import history
from treadle.app_server.methods.operator import Target, resolve
from treadle.app_server.methods.registry import Call, NoParams, method
from treadle.rpc.connection import Connection
from treadle.store import agenda, catalog, ledger, listing, replay, schema
from treadle.text import codec
from treadle.text.goals import describe_goal
from treadle_core.shown_status import shown_status
from treadle_core.threads.thread import Thread
from treadle_core.values.agenda import Agenda
from treadle_core.values.errors import NotLoaded, Refusal
from treadle_core.values.events import Asked
from treadle_core.values.ids import ThreadId
from treadle_core.values.items import FileChange
from treadle_core.values.records import TurnStarted
from treadle_core.values.waits import Span, Wait

Report = dict[str, object]


@method("treadle/status")
async def status(call: Call, params: NoParams) -> Report:
    daemon = call.daemon
    threads = {thread.id: _summary(daemon, thread) for thread in daemon.manager.threads}
    report = {**_of_daemon(daemon), "clients": len(call.hub.connections) - 1}
    if untitled := [thread_id for thread_id, thread in threads.items() if not thread["title"]]:
        with contextlib.suppress(Refusal):  # this report is wanted most when the store is failing
            titles = await daemon.database.read(
                lambda db: [listing.title_of(db, each) for each in untitled], catch_up=False
            )
            for thread_id, title in zip(untitled, titles, strict=True):
                threads[thread_id]["title"] = title or ""
    return report | {"threads": list(threads.values())}


@method("treadle/logs")
async def where_logs_go(call: Call, params: NoParams) -> Report:
    return {"file": call.daemon.logs.file, "journal": call.daemon.logs.to_journal}


@method("treadle/approvals")
async def approvals(call: Call, params: NoParams) -> Report:
    waiting = call.hub.questions.values()
    wanted = [(thread, asked) for thread, asked in waiting if asked.question.kind == "approval"]
    return {"approvals": [_question(*each) for each in wanted]}


@attrs.frozen(kw_only=True)
class ExplainParams:
    thread: str
    tasks: bool = False


@method("treadle/explain")
async def explain(call: Call, params: ExplainParams) -> Report:
    daemon = call.daemon
    thread_id = await resolve(daemon, params.thread)
    if thread := daemon.manager.peek(thread_id):
        tasks = _task_tree(thread.task) if params.tasks and thread.task else None
        return explanation(daemon, call.hub, thread, asker=call.connection) | {"tasks": tasks}

    def read(db: schema.Connection) -> Report:
        entry = catalog.get(db, thread_id)
        return {
            "archived": entry.archived,
            "ownerPid": daemon.database.owners.other_pid(entry.owner),
            "lastEnding": replay.last_ending(db, thread_id),
            **_agenda(thread_id, agenda.read(db, thread_id)),
        }

    stored = await daemon.database.read(read)
    return {"id": thread_id, "status": {"type": "notLoaded"}, **_of_daemon(daemon), **stored}


def explanation(
    daemon: Daemon, hub: Hub, thread: Thread, asker: Connection | None = None
) -> Report:
    tracked = daemon.manager.tracker.tracked(thread.id)
    assert tracked is not None  # a thread is tracked for as long as it can be found
    still_open = thread.pump.open_questions
    return {
        **_of_daemon(daemon),
        **_summary(daemon, thread),
        "waits": [_wait(thread, wait) for wait in _waits(thread)],
        "firstOutputAtMs": thread.turn and thread.turn.first_output_ms,
        "questions": [_question(thread, asked) for asked in still_open.values()],
        "guards": [
            {"id": each.request_id, "flag": each.flag, "releaseScheduled": each.release_scheduled}
            for each in tracked.guards
        ],
        "error": tracked.error,
        "watchedStatus": tracked.status,
        "agentStatus": thread.agent_status.value.status,
        "liveTurn": bool(thread.pump.live),
        "clients": [
            _client(connection, thread)
            for connection in hub.connections.values()
            if connection is not asker
        ],
        "idle": thread.idle.statistics(),
        "queuedSubmissions": thread.submissions.queued,
        "transitions": list(tracked.transitions),
    }


@method("treadle/show")
async def show(call: Call, params: Target) -> Report:
    daemon = call.daemon
    thread_id = await resolve(daemon, params.thread)
    read = await history.read.handler(
        call, history.ReadParams(thread_id=thread_id, include_turns=True)
    )
    timelines = await daemon.database.read(lambda db: _timelines(db, thread_id))
    if (thread := daemon.manager.peek(thread_id)) and (turn := thread.turn):
        now_ms = turn.now_ms()
        unfinished = (
            Span(
                kind=w.kind, subject=w.subject, start_ms=w.since_ms, duration_ms=now_ms - w.since_ms
            )
            for w in turn.waits.current()
        )
        timelines[turn.id] = {
            "startedAtMs": turn.start.at_ms,
            "endedAtMs": now_ms,
            "tokens": turn.tokens,
            "spans": [*turn.waits.timeline(), *unfinished],
        }
    await daemon.accounts.settle()
    spent = await daemon.database.read(lambda db: _ledger(db, thread_id))
    return {**codec.as_object(read), "timelines": timelines, "ledger": spent}


def _ledger(db: schema.Connection, thread_id: ThreadId) -> Report:
    return {
        "total": ledger.total_of_tree(db, thread_id),
        "turns": ledger.totals_by_turn(db, thread_id),
    }


def _timelines(db: schema.Connection, thread_id: ThreadId) -> dict[str, Report]:
    timelines: dict[str, Report] = {}
    for record in replay.starts_and_endings(db, thread_id):
        if isinstance(record, TurnStarted):
            timelines[record.turn_id] = {"startedAtMs": record.at_ms, "endedAtMs": None}
        elif record.turn_id in timelines:
            ending = {"endedAtMs": record.at_ms, "tokens": record.tokens, "spans": record.timeline}
            timelines[record.turn_id] |= ending
    return timelines


def _of_daemon(daemon: Daemon) -> Report:
    deadline, drain = daemon.drain_deadline, None
    if deadline is not None:
        drain = {
            "secondsLeft": round(max(deadline - trio.current_time(), 0), 1),
            "turns": [
                {"threadId": thread.id, "turnId": thread.turn and thread.turn.id}
                for thread in daemon.manager.threads
                if thread.working.value
            ],
        }
    return {
        "version": __version__,
        "pid": os.getpid(),
        "now": daemon.manager.ports.clock.now_ms() / 1000,
        "draining": daemon.manager.draining,
        "drain": drain,
        "storeFailure": daemon.database.writer.failure,
    }


def _summary(daemon: Daemon, thread: Thread) -> Report:
    unload_ms = thread.idle.statistics().unload_at_ms
    return {
        "id": thread.id,
        "parentId": thread.info.parent_id,
        "title": thread.info.name or thread.info.nickname or thread.info.preview,
        "cwd": thread.settings.cwd,
        "model": thread.settings.model,
        "status": shown_status(daemon.manager, thread.id),
        "turnId": thread.turn and thread.turn.id,
        "turnStartedAt": thread.turn and thread.turn.start.at_ms / 1000,
        "waitingOn": waiting_on(thread),
        "backgroundCommands": _background_commands(daemon, thread),
        **_agenda(thread.id, thread.state.agenda.value),
        "queueHeld": thread.state.agenda.queue_is_held,
        "subscribers": thread.subscribers,
        "loadedBecause": _why_loaded(thread),
        "unloadAt": unload_ms and unload_ms / 1000,
    }


def _agenda(thread_id: ThreadId, planned: Agenda) -> Report:
    goal = planned.goal and describe_goal(thread_id, planned.goal)
    return {"goal": goal, "queued": len(planned.queue)}


def _background_commands(daemon: Daemon, thread: Thread) -> list[Report]:
    """Those that are running with no turn waiting for them."""
    try:
        running = daemon.loaded.of(thread.id).context.terminals.running()
    except NotLoaded:  # it is still opening, or is closing
        return []
    awaited = {wait.subject for wait in _waits(thread) if wait.kind == "command"}
    return [
        {
            "processId": each.item.process_id,
            "command": each.item.command,
            "since": each.started_ms / 1000,
        }
        for each in running
        if each.item.process_id not in awaited
    ]


def waiting_on(thread: Thread) -> Report | None:
    return next((_wait(thread, wait) for wait in _waits(thread)), None)


def _why_loaded(thread: Thread) -> str:
    if thread.closing:
        return "it is still closing"
    if thread.pump.open_questions:
        return "a request is unanswered"
    if thread.turn:
        return "a turn is running"
    if count := thread.subscribers:
        return "a client is subscribed" if count == 1 else f"{count} clients are subscribed"
    return thread.reason_to_stay() or "the unload delay has not run out"


def _waits(thread: Thread) -> tuple[Wait, ...]:
    if thread.turn:
        return thread.turn.waits.current()
    since_ms = thread.submissions.awaits_store_since_ms
    return (
        () if since_ms is None else (Wait(kind="store", since_ms=since_ms, subject="", detail=""),)
    )


def _wait(thread: Thread, wait: Wait) -> Report:
    asked = next(
        (a for a in thread.pump.open_questions.values() if a.request_id == wait.subject), None
    )
    return {
        "kind": wait.kind,
        "since": wait.since_ms / 1000,
        "subject": wait.subject,
        "detail": wait.detail,
        "request": asked and _question(thread, asked),
    }


def _question(thread: Thread, asked: Asked) -> Report:
    name, params = notifications.for_question(thread.id, asked)
    question = {"id": asked.request_id, "method": name, **codec.as_object(params)}
    for item in thread.pump.live.turn(asked.turn_id).items:
        if isinstance(item, FileChange) and item.id == question.get("itemId"):
            question["changes"] = item.changes
    return question


def _client(connection: Connection, thread: Thread) -> Report:
    client = connection.client
    opted_out = client.opted_out if client else frozenset()
    if client and not client.experimental:
        opted_out -= notifications.EXPERIMENTAL
    return {
        "id": connection.id,
        "name": client and client.name,
        "subscribed": any(each.id in connection.subscriptions for each in thread.lineage()),
        "optedOut": sorted(opted_out),
        "unsentBytes": connection.unsent_notification_bytes + connection.unsent_reply_bytes.value,
    }


def _task_tree(task: trio.lowlevel.Task) -> Report:
    children = [child for nursery in task.child_nurseries for child in nursery.child_tasks]
    return {
        "name": task.name,
        "at": next(reversed(list(_own_frames(task))), None),
        "children": [_task_tree(child) for child in sorted(children, key=lambda c: c.name)],
    }


def _own_frames(task: trio.lowlevel.Task) -> Iterator[str]:
    """Where the task is parked, from the outside in, leaving out libraries."""
    for frame, line in task.iter_await_frames():
        if (module := frame.f_globals.get("__name__", "")).startswith("treadle"):
            yield f"{module}:{line} in {frame.f_code.co_qualname}"
