"""The tools by which a model reads, sets and ends its thread's goal. They show no item."""

from typing import Literal

import attrs

from treadle.text import codec
from treadle.text.goals import describe_goal
from treadle.tools.calls import arguments_of, choice, record, scalar
from treadle_core.ports import ToolSpec
from treadle_core.tasks.resources import Tool
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.agenda import SetGoal
from treadle_core.values.entries import ToolCall
from treadle_core.values.errors import Refusal, ToolError

MAX_REASON_CHARACTERS = 1000
GOALS_ARE_OFF = "goals are switched off (`features.goals = false`)"


class GetGoal:
    runs_alone = False
    spec = ToolSpec(
        name="get_goal", description="Read the goal, and what it has used.", parameters=record()
    )

    async def run(self, call: ToolCall, turn: ActiveTurn) -> str:
        return _report(turn)


@attrs.frozen(kw_only=True)
class _NewGoal:
    objective: str
    token_budget: int | None = None


class CreateGoal:
    runs_alone = True
    spec = ToolSpec(
        name="create_goal",
        description="Set a goal to go on with until it is met, only if the user asks for one.",
        parameters=record("objective", objective=scalar("string"), token_budget=scalar("integer")),
    )

    async def run(self, call: ToolCall, turn: ActiveTurn) -> str:
        given = arguments_of(call, _NewGoal)
        if turn.state.info.ephemeral:
            raise ToolError("An ephemeral thread cannot have a goal.")
        wish = SetGoal(objective=given.objective, token_budget=given.token_budget)
        try:
            turn.state.agenda.create_goal(wish, turn.budget, turn.guard, turn.id)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        await turn.save()
        return _report(turn)


@attrs.frozen(kw_only=True)
class _Verdict:
    status: Literal["complete", "blocked", "paused"]
    reason: str | None = None


class UpdateGoal:
    runs_alone = True  # after the calls before it, whose results it may rest on
    spec = ToolSpec(
        name="update_goal",
        description="End the goal: `complete` if it is all met, `blocked` if you need the user.",
        parameters=record(
            "status", status=choice("complete", "blocked", "paused"), reason=scalar("string")
        ),
    )

    async def run(self, call: ToolCall, turn: ActiveTurn) -> str:
        given = arguments_of(call, _Verdict)
        if turn.state.agenda.value.goal is None:
            raise ToolError("There is no goal.")
        reason = given.reason and given.reason[:MAX_REASON_CHARACTERS]
        turn.state.agenda.end_goal(given.status, reason, turn.id)
        await turn.save()
        return _report(turn)


def goal_tools() -> list[Tool]:
    return [GetGoal(), CreateGoal(), UpdateGoal()]


def _report(turn: ActiveTurn) -> str:
    goal = turn.state.agenda.value.goal
    reports = goal and goal.status == "complete" and goal.token_budget
    return codec.dumps(
        {
            "goal": goal and describe_goal(turn.state.info.id, goal),
            "remainingTokens": goal and goal.tokens_left,
            "completionBudgetReport": "Tell the user how many tokens it used." if reports else None,
        }
    )
