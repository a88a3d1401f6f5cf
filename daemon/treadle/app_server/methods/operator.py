"""What an operator can do to threads. Each method takes a name, or a unique part of an id."""

import importlib
import os
from collections.abc import Iterable

import attrs
import structlog
import trio

from treadle import __version__
from treadle.app import agenda
from treadle.app.daemon import Daemon
from treadle.app_server import notifications
from treadle.app_server.methods.registry import Call, NoParams, method
from treadle.store import lookup
from treadle_core.threads import ops
from treadle_core.threads.thread import Thread
from treadle_core.values import outcomes, questions
from treadle_core.values.errors import Refusal
from treadle_core.values.events import Asked
from treadle_core.values.ids import RequestId, ThreadId

log = structlog.get_logger()


@attrs.frozen(kw_only=True)
class Target:
    thread: str


async def resolve(daemon: Daemon, part: str) -> ThreadId:
    """Among all threads, loaded or stored."""
    if daemon.manager.peek(ThreadId(part)):
        return ThreadId(part)
    loaded = {thread.id: thread.info.name for thread in daemon.manager.threads}
    return await daemon.database.read(
        lambda db: lookup.thread_meant(db, part, loaded), catch_up=False
    )


def _request_meant(part: str, ids: Iterable[RequestId]) -> RequestId:
    if not (part := part.strip().lower()) or not part.isascii():
        raise Refusal("an id is made of hexadecimal digits and hyphens")
    found = sorted(each for each in ids if each.startswith(part) or each.endswith(part))
    if not found:
        raise Refusal(
            f"no open request has an id that begins or ends with {part!r:.60}; "
            "see `treadle approvals`"
        )
    if len(found) > 1:
        named = ", ".join(found[: lookup.MAX_CANDIDATES_NAMED])
        raise Refusal(f"{part!r} fits more than one open request, such as {named}")
    return found[0]


async def _loaded(daemon: Daemon, part: str) -> Thread:
    thread_id = await resolve(daemon, part)
    if (thread := daemon.manager.peek(thread_id)) is None:
        raise Refusal(f"thread {thread_id} is not loaded")
    return thread


@method("treadle/resolve")
async def resolve_thread(call: Call, params: Target) -> object:
    return {"threadId": await resolve(call.daemon, params.thread)}


@method("treadle/interrupt")
async def interrupt(call: Call, params: Target) -> object:
    """It also pauses a goal, which the next client to resume the thread would else set going."""
    thread_id = await resolve(call.daemon, params.thread)
    thread = call.daemon.manager.peek(thread_id)
    turns = thread.turns_of_tree() if thread else []
    if was_working := bool(thread and (turns or thread.working.value)):
        assert thread is not None
        ids = thread.state.log_ids(thread.turn.id if thread.turn else None)
        log.info("operator.interrupted", **ids)
        thread.halt(outcomes.INTERRUPTED)
        await thread.wait_for_turns_of_tree()
    paused = await agenda.pause_goal(call.daemon, thread_id)
    if not (was_working or paused):
        raise Refusal(f"thread {thread_id} is {'running no turn' if thread else 'not loaded'}")
    if paused and not paused.was_loaded:
        call.hub.broadcast(*notifications.for_goal(thread_id, paused.after.goal))
    ended = [turn.id for turn in turns]
    return {"threadId": thread_id, "turnIds": ended, "goalPaused": paused is not None}


@method("treadle/unload")
async def unload(call: Call, params: Target) -> object:
    thread = await _loaded(call.daemon, params.thread)
    if any(each.working.value for each in (thread, *thread.descendants())):
        raise Refusal(f"thread {thread.id} is at work; stop it first with `treadle interrupt`")
    log.info("operator.unloaded", **thread.state.log_ids())
    await thread.shutdown_and_wait()
    return {"threadId": thread.id}


@attrs.frozen(kw_only=True)
class AnswerParams:
    request: str
    approve: bool
    unattended: bool = False  # it is denied because there is nobody to ask


@method("treadle/answer", urgent=True)
async def answer(call: Call, params: AnswerParams) -> object:
    waiting = call.hub.questions
    found = _request_meant(params.request, waiting)
    thread, asked = waiting[found]
    reply = _approval(asked) if params.approve else asked.question.denial()
    if params.unattended and isinstance(reply, questions.PersonsReply):
        reply = attrs.evolve(reply, unattended=True)
    thread.apply(ops.Answer(found, reply))
    ids = thread.state.log_ids(asked.turn_id)
    log.info("operator.answered", request_id=found, approved=params.approve, **ids)
    return {"id": found, "threadId": thread.id, "approved": params.approve}


def _approval(asked: Asked) -> object:
    """Of this one request, and of nothing after it."""
    match asked.question:
        case questions.CommandApproval() | questions.PatchApproval():
            return questions.Verdict(decision="accept")
        case questions.PermissionRequest(permissions=permissions):
            return questions.Grant(permissions=permissions)
        case questions.Elicitation(requested_schema=form):
            if not (isinstance(form, dict) and form.get("required")):
                return questions.ElicitationReply(action="accept", content={})
    raise Refusal("this request needs more than a yes; answer it in a client, or deny it")


@method("treadle/reload")
async def reload(call: Call, params: NoParams) -> object:
    if problem := await call.daemon.reload():
        raise Refusal(f"{problem}\nThe daemon keeps the settings that it had.")
    return {"warnings": call.daemon.configuration.warnings}


@method("treadle/doctor")
async def doctor(call: Call, params: NoParams) -> object:
    daemon = call.daemon
    checks = await trio.to_thread.run_sync(importlib.import_module, "treadle.app.checks")
    findings = await checks.check_all(
        daemon.configuration, daemon.providers, daemon.resources, daemon.database.writer.failure
    )
    return {"pid": os.getpid(), "version": __version__, "checks": findings}
