"""The one place where a tool's action is allowed or declined.

A tool proposes an action, with the approval policy's ruling on it. The gate then decides: by that
ruling and the user's rules, by an earlier answer, by a hook, by a reviewing model or by the user.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from typing import NamedTuple, TypeAlias, TypeVar

import attrs
import structlog
import trio

from treadle.changes.recorder import Recorder
from treadle.hooks.thread_hooks import ThreadHooks, ToolUse
from treadle.rules import files as rule_files
from treadle.rules.matching import Rule, Rules
from treadle.tools import auto_review, policy
from treadle.tools.policy import Judgement, Ruling
from treadle.tools.worker import Worker
from treadle_config.errors import SettingsError
from treadle_config.folders import Folders
from treadle_core.ports import Model
from treadle_core.turns.refused_calls import show_no_item
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values import outcomes
from treadle_core.values.entries import ToolCall, host_says
from treadle_core.values.errors import ToolError
from treadle_core.values.events import Warned
from treadle_core.values.ids import CallId, ItemId
from treadle_core.values.items import CommandExecution, FileChange, Json
from treadle_core.values.outcomes import Outcome
from treadle_core.values.questions import (
    CommandApproval,
    Elicitation,
    Grant,
    PatchApproval,
    PermissionRequest,
    Permissions,
    PersonsReply,
    Verdict,
)
from treadle_core.values.records import Input
from treadle_core.values.settings import ThreadSettings

log = structlog.get_logger()

Approval: TypeAlias = CommandApproval | PatchApproval | Elicitation
ReplyT = TypeVar("ReplyT", bound=PersonsReply)


class Declined(ToolError):
    pass


def blocked(message: str) -> Declined:
    """By the user's own rule or hook."""
    show_no_item()
    return Declined(message)


@attrs.frozen(kw_only=True)
class Proposal:
    item_id: ItemId
    question: Approval
    action: Json  # the same, as clients are shown it when a model reviews it
    # What an approval for the thread's life would allow from then on. None if there is no such.
    covers: Set[Hashable] | None


class _Seen(NamedTuple):
    """A call that hooks have seen."""

    given: ToolCall  # by the model
    rewritten: ToolCall
    uses: Sequence[ToolUse]


@attrs.define(eq=False)
class Gate:
    """Remembers what has been allowed, until the thread unloads or its access is narrowed."""

    _halt: Callable[[Outcome], None]  # the thread's, and so its sub-agents' too
    _model_for: Callable[[ThreadSettings], Model]
    hooks: ThreadHooks
    _folders: Folders
    _changes: Recorder
    _worker: Worker
    rules: Rules = attrs.field(default=Rules(), init=False)
    _never_asked: Set[str] = attrs.field(default=frozenset(), init=False)
    _in_progress: dict[CallId, _Seen] = attrs.field(factory=dict, init=False)
    _grants: list[Permissions] = attrs.field(factory=list, init=False)
    _standing: set[Hashable] = attrs.field(factory=set, init=False)
    _allowed_under: ThreadSettings | None = attrs.field(default=None, init=False)

    def use(self, rules: Rules, never_asked: Set[str]) -> None:
        self.rules, self._never_asked = rules, never_asked

    def begin(self, turn: ActiveTurn) -> None:
        """Call this before a turn's first tool."""
        if turn.kind == "review":  # its restriction is for that turn alone
            return
        if self._allowed_under and self._allowed_under.access_beyond(turn.settings):
            self._grants.clear()
            self._standing.clear()
        self._allowed_under = turn.settings

    def grants_for(self, turn: ActiveTurn) -> tuple[Permissions, ...]:
        # A review is read-only whatever the thread has been granted.
        return () if turn.kind == "review" else (*self._grants, *turn.granted)

    @contextlib.contextmanager
    def making(
        self, call: ToolCall, rewritten: ToolCall, uses: Sequence[ToolUse]
    ) -> Iterator[None]:
        """Around a call that hooks have seen. `call` is as the model made it."""
        self._in_progress[call.call_id] = _Seen(call, rewritten, uses)
        try:
            yield
        finally:
            self._in_progress.pop(call.call_id, None)

    async def judge(
        self, script: str, turn: ActiveTurn, escalated: bool, wished: tuple[str, ...]
    ) -> Judgement:
        """The ruling on a command, before it has an item. Raises Declined if a rule refuses it."""
        rules = self.rules.restricting() if turn.kind == "review" else self.rules
        judge = functools.partial(
            policy.judge,
            *(turn.settings.approval_policy, rules, script),
            escalated=escalated,
            wished=wished,
        )
        if not (rules or escalated):
            return judge()
        judged = await self._worker.run(judge)
        if (rule := judged.rule) and (judged.ruling == "refuse" or "rules" in self._never_asked):
            log.info("rule.refused", decision=rule.decision)
            verdict = f"a rule forbids `{rule}`"
            if rule.decision == "prompt":
                verdict = f"nobody can be asked, and a rule needs approval for `{rule}`"
            why = f": {rule.justification}" if rule.justification else "."
            raise blocked(f"Refused: {verdict}{why}")
        return judged

    async def start(
        self,
        item: CommandExecution | FileChange,
        ruling: Ruling,
        proposal: Proposal,
        call: ToolCall,
        turn: ActiveTurn,
    ) -> None:
        """Like `require`, but starts the item unless a hook denies it, and ends it if declined."""
        ruling = await self._before_asking(ruling, proposal, call, turn)
        turn.start_item(item)
        try:
            await self._decide(ruling, proposal, call, turn)
        except Declined:
            turn.complete_item(attrs.evolve(item, status="declined"))
            raise

    async def require(
        self, ruling: Ruling, proposal: Proposal, call: ToolCall, turn: ActiveTurn
    ) -> None:
        """Return if the action may go ahead, or raise Declined."""
        ruling = await self._before_asking(ruling, proposal, call, turn)
        await self._decide(ruling, proposal, call, turn)

    async def _before_asking(
        self, ruling: Ruling, proposal: Proposal, call: ToolCall, turn: ActiveTurn
    ) -> Ruling:
        if ruling != "ask":
            return ruling
        if proposal.covers is not None and proposal.covers <= self._standing:
            return "run"
        question = proposal.question
        if isinstance(question, Elicitation):
            self._refuse_if_never_asked("mcp_elicitations")
            reason: str | None = question.message
        else:
            if proposal.covers is not None:  # else it is a rule that asks
                self._refuse_if_never_asked("sandbox_approval")
            reason = question.reason
        is_patch = isinstance(question, PatchApproval)
        return "run" if await self._allowed_by_hook(call, turn, reason, is_patch) else "ask"

    async def _decide(
        self, ruling: Ruling, proposal: Proposal, call: ToolCall, turn: ActiveTurn
    ) -> None:
        if ruling == "refuse":
            cause = "this goes beyond the sandbox"
            if isinstance(proposal.question, Elicitation):
                cause = "the settings have this tool wait for approval"
            raise Declined(f"Refused: {cause}, and the approval policy is `never`.")
        if ruling == "run":
            return
        if await self._allowed_by_reviewer(proposal.action, proposal.item_id, call, turn):
            return
        async with self._changes.waiting(turn, call.call_id):
            verdict = await _ask_user(proposal.question, self._as_made(call), turn)
        if verdict.decision == "cancel":
            self._halt(outcomes.CANCELLED)
        if verdict.decision in ("decline", "cancel"):
            raise Declined("The user declined this. Do not try to do it another way.")
        if verdict.decision == "acceptForSession":
            self._standing |= proposal.covers or set()
        if verdict.always_allow and isinstance(proposal.question, CommandApproval):
            await self._always_allow(verdict.always_allow, turn)

    async def widen(self, request: PermissionRequest, call: ToolCall, turn: ActiveTurn) -> Grant:
        """Ask for a wider sandbox. What is granted holds from now on, and may be nothing."""
        wanted = request.permissions
        action = {"type": "requestPermissions", "permissions": wanted, "reason": request.reason}
        self._refuse_if_never_asked("request_permissions")
        by_hook = await self._allowed_by_hook(call, turn, request.reason)
        if by_hook or await self._allowed_by_reviewer(action, request.item_id, call, turn):
            grant = Grant(permissions=wanted)
        else:
            answer = attended(await turn.ask(request, holding=self._as_made(call)))
            grant = answer.for_hosts_of(wanted)
        (self._grants if grant.scope == "session" else turn.granted).append(grant.permissions)
        return grant

    def _as_made(self, call: ToolCall) -> ToolCall:
        """A held call is made again after a restart, and must not be rewritten twice.

        But one that its tool has cut down to what is left to do must not be done whole again.
        """
        seen = self._in_progress.get(call.call_id)
        return seen.given if seen and seen.rewritten == call else call

    def _refuse_if_never_asked(self, kind: str) -> None:
        if kind in self._never_asked:
            raise Declined(
                f"Refused: this needs approval, and the approval policy rules out `{kind}`."
            )

    async def _always_allow(self, words: tuple[str, ...], turn: ActiveTurn) -> None:
        added = Rules(rules=(Rule.allowing(words),))
        self.rules += added
        note = Input(id=turn.new_item_id(), entries=(host_says(added.note()),))
        turn.inbox.put(note, wants_answer=False)
        try:
            await trio.to_thread.run_sync(rule_files.save_allowed, self._folders, words)
        except SettingsError as error:
            turn.emit(Warned(turn_id=turn.id, message=f"The rule was not saved: {error}"))

    async def _allowed_by_hook(
        self, call: ToolCall, turn: ActiveTurn, reason: str | None, is_patch: bool = False
    ) -> bool:
        """False if no hook decides. Raises Declined if one denies it."""
        if not (seen := self._in_progress.get(call.call_id)):
            return False
        own, *typed_patches = seen.uses
        allowed = True
        for use in typed_patches if is_patch and typed_patches else [own]:
            if isinstance(use.input, dict):
                use = use._replace(input={"description": reason} | use.input)
            objection, allows = await self.hooks.on_permission(turn, use)
            if objection:
                raise blocked(f"A hook denied this: {objection}")
            allowed &= allows
        return allowed

    async def _allowed_by_reviewer(
        self, action: Json, item_id: ItemId, call: ToolCall, turn: ActiveTurn
    ) -> bool:
        """False if it is for the user to decide. Raises Declined if a reviewing model objects."""
        if turn.settings.approvals_reviewer == "user":
            return False
        model = self._model_for(turn.settings)
        if objection := await auto_review.objection(model, action, item_id, call, turn):
            raise Declined(objection)
        return True


def attended(reply: ReplyT) -> ReplyT:
    """Raises Declined if no person gave it, so that the model does not take it for their wish."""
    if reply.unattended:
        raise Declined(
            "This needs an answer from a person, but the run is unattended and there is nobody to "
            "ask. Go on with what you can do without it, and say in your answer what is left."
        )
    return reply


async def _ask_user(question: Approval, call: ToolCall, turn: ActiveTurn) -> Verdict:
    if not isinstance(question, Elicitation):
        return attended(await turn.ask(question, holding=call))
    reply = attended(await turn.ask(question, holding=call))
    persists = isinstance(reply.meta, dict) and reply.meta.get("persist") == "session"
    return Verdict(
        decision="acceptForSession" if reply.action == "accept" and persists else reply.action
    )
