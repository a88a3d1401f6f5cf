"""The one place where a tool's action is allowed or declined.

A tool proposes an action, with the approval policy's ruling on it. The gate then decides: by that
ruling, by an earlier answer, by a reviewing model or by the user.
"""

from collections.abc import Callable, Hashable, Set
from typing import TypeAlias, TypeVar

import attrs

from treadle.tools import auto_review
from treadle.tools.policy import Ruling
from treadle_core.ports import Model
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values import outcomes
from treadle_core.values.entries import ToolCall
from treadle_core.values.errors import ToolError
from treadle_core.values.ids import ItemId
from treadle_core.values.items import Json
from treadle_core.values.outcomes import Outcome
from treadle_core.values.questions import (
    CommandApproval,
    Decision,
    Elicitation,
    Grant,
    PatchApproval,
    PermissionRequest,
    Permissions,
    PersonsReply,
)
from treadle_core.values.settings import ThreadSettings

Approval: TypeAlias = CommandApproval | PatchApproval | Elicitation
ReplyT = TypeVar("ReplyT", bound=PersonsReply)


class Declined(ToolError):
    pass


@attrs.frozen(kw_only=True)
class Proposal:
    item_id: ItemId
    question: Approval
    action: Json  # the same, as clients are shown it when a model reviews it
    covers: Set[Hashable]  # what an approval for the thread's life would allow from then on


@attrs.define(eq=False)
class Gate:
    """Remembers what has been allowed, until the thread unloads or its access is narrowed."""

    _halt: Callable[[Outcome], None]  # the thread's, and so its sub-agents' too
    _model_for: Callable[[ThreadSettings], Model]
    _grants: list[Permissions] = attrs.field(factory=list, init=False)
    _standing: set[Hashable] = attrs.field(factory=set, init=False)
    _allowed_under: ThreadSettings | None = attrs.field(default=None, init=False)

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

    async def require(
        self, ruling: Ruling, proposal: Proposal, call: ToolCall, turn: ActiveTurn
    ) -> None:
        """Return if the action may go ahead, or raise Declined."""
        if ruling == "refuse":
            raise Declined(
                "Refused: this goes beyond the sandbox, and the approval policy is `never`."
            )
        if ruling == "run" or proposal.covers <= self._standing:
            return
        if await self._allowed_by_reviewer(proposal.action, proposal.item_id, call, turn):
            return
        decision = await _ask_user(proposal.question, call, turn)
        if decision == "acceptForSession":
            self._standing |= proposal.covers
        elif decision == "cancel":
            self._halt(outcomes.CANCELLED)
        if decision in ("decline", "cancel"):
            raise Declined("The user declined this. Do not try to do it another way.")

    async def widen(self, request: PermissionRequest, call: ToolCall, turn: ActiveTurn) -> Grant:
        """Ask for a wider sandbox. What is granted holds from now on, and may be nothing."""
        wanted = request.permissions
        action = {"type": "requestPermissions", "permissions": wanted, "reason": request.reason}
        if await self._allowed_by_reviewer(action, request.item_id, call, turn):
            grant = Grant(permissions=wanted)
        else:
            grant = attended(await turn.ask(request, holding=call)).for_hosts_of(wanted)
        (self._grants if grant.scope == "session" else turn.granted).append(grant.permissions)
        return grant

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


async def _ask_user(question: Approval, call: ToolCall, turn: ActiveTurn) -> Decision:
    if not isinstance(question, Elicitation):
        return attended(await turn.ask(question, holding=call)).decision
    reply = attended(await turn.ask(question, holding=call))
    persists = isinstance(reply.meta, dict) and reply.meta.get("persist") == "session"
    return "acceptForSession" if reply.action == "accept" and persists else reply.action
