"""What an operator can do to threads. Each method takes any unique prefix or suffix of an id."""

import importlib
import os
from collections.abc import Iterable
from typing import TypeVar

import attrs
import structlog
import trio

from treadle import __version__
from treadle.app.daemon import Daemon
from treadle.app_server.methods.registry import Call, NoParams, method
from treadle.store import catalog
from treadle_core.threads import ops
from treadle_core.threads.thread import Thread
from treadle_core.values import outcomes, questions
from treadle_core.values.errors import Refusal
from treadle_core.values.events import Asked
from treadle_core.values.ids import ThreadId

log = structlog.get_logger()

IdT = TypeVar("IdT", bound=str)

MAX_CANDIDATES_NAMED = 5


@attrs.frozen(kw_only=True)
class Target:
    thread: str


async def resolve(daemon: Daemon, part: str) -> ThreadId:
    """Among all threads, loaded or stored."""
    part = _as_typed(part)
    if daemon.manager.peek(ThreadId(part)):
        return ThreadId(part)
    known = await daemon.database.read(lambda db: catalog.ids_matching(db, part), catch_up=False)
    loaded = (thread.id for thread in daemon.manager.threads)
    return _only_match(part, {*known, *loaded}, "thread", "treadle threads")


def _as_typed(part: str) -> str:
    if not (part := part.strip().lower()) or not part.isascii():
        raise Refusal("an id is made of hexadecimal digits and hyphens")
    return part


def _only_match(part: str, ids: Iterable[IdT], noun: str, lister: str) -> IdT:
    found = sorted(each for each in ids if each.startswith(part) or each.endswith(part))
    if not found:
        raise Refusal(f"no {noun} has an id that begins or ends with {part!r:.60}; see `{lister}`")
    if len(found) > 1:
        named = ", ".join(found[:MAX_CANDIDATES_NAMED])
        raise Refusal(f"{part!r} fits more than one {noun}, such as {named}")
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
    thread = await _loaded(call.daemon, params.thread)
    if not (turns := thread.turns_of_tree()):
        raise Refusal(f"thread {thread.id} is running no turn")
    ids = thread.state.log_ids(thread.turn.id if thread.turn else None)
    log.info("operator.interrupted", **ids)
    thread.halt(outcomes.INTERRUPTED)
    await thread.wait_for_turns_of_tree()
    return {"threadId": thread.id, "turnIds": [turn.id for turn in turns]}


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


@method("treadle/answer", urgent=True)
async def answer(call: Call, params: AnswerParams) -> object:
    waiting = call.hub.questions
    found = _only_match(_as_typed(params.request), waiting, "open request", "treadle approvals")
    thread, asked = waiting[found]
    reply = _approval(asked) if params.approve else asked.question.denial()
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


@method("treadle/doctor")
async def doctor(call: Call, params: NoParams) -> object:
    daemon = call.daemon
    checks = await trio.to_thread.run_sync(importlib.import_module, "treadle.app.checks")
    findings = await checks.check_all(
        daemon.configuration, daemon.providers, daemon.resources, daemon.database.writer.failure
    )
    return {"pid": os.getpid(), "version": __version__, "checks": findings}
