"""A goal as JSON, which is the same for clients and for the model."""

from treadle_core.values.goal import Goal
from treadle_core.values.ids import ThreadId


def describe_goal(thread_id: ThreadId, goal: Goal) -> dict[str, object]:
    return {
        "threadId": thread_id,
        "objective": goal.objective,
        "status": goal.status,
        "tokenBudget": goal.token_budget,
        "tokensUsed": goal.tokens_used,
        "timeUsedSeconds": goal.time_used_ms // 1000,
        "createdAt": goal.created_ms // 1000,
        "updatedAt": goal.updated_ms // 1000,
        "treadleReason": goal.reason,
    }
