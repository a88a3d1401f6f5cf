"""Gets an action approved: by policy, by an earlier answer, by a reviewing model or by the user."""

from collections.abc import Callable, Hashable, Set

import attrs

from treadle.tools import auto_review
from treadle.tools.policy import Ruling
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values import outcomes
from treadle_core.values.entries import ToolCall
from treadle_core.values.errors import ToolError
from treadle_core.values.items import Json
from treadle_core.values.outcomes import Outcome
from treadle_core.values.questions import CommandApproval, PatchApproval, Permissions

BY_THE_USER = "The user declined this. Do not try to do it another way."


class Declined(ToolError):
    pass


@attrs.frozen(kw_only=True)
class Proposal:
    question: CommandApproval | PatchApproval
    action: Json  # the same, as clients are shown it when a model reviews it
    covers: Set[Hashable]  # what an approval for the thread's life would allow from then on


@attrs.define(eq=False)
class Approvals:
    """What has been allowed for as long as one thread stays loaded."""

    _halt: Callable[[Outcome], None]  # the thread's, and so its sub-agents' too
    grants: list[Permissions] = attrs.field(factory=list, init=False)
    _standing: set[Hashable] = attrs.field(factory=set, init=False)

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
        if turn.settings.approvals_reviewer != "user":
            item_id = proposal.question.item_id
            if objection := await auto_review.objection(proposal.action, item_id, call, turn):
                raise Declined(objection)
            return
        decision = (await turn.ask(proposal.question, holding=call)).decision
        if decision == "acceptForSession":
            self._standing |= proposal.covers
        elif decision == "cancel":
            self._halt(outcomes.CANCELLED)
        if decision in ("decline", "cancel"):
            raise Declined(BY_THE_USER)
