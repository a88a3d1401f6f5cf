"""An objective that a thread starts turns for. It is stored, so the rule in `items` holds."""

from typing import Literal, TypeAlias

import attrs

from treadle_core.values.limits import BudgetTerms

GoalStatus: TypeAlias = Literal[
    "active", "paused", "blocked", "usageLimited", "budgetLimited", "complete"
]


@attrs.frozen(kw_only=True)
class Goal:
    objective: str
    status: GoalStatus = "active"
    reason: str | None = None  # for that status, unless a client chose it
    token_budget: int | None = None
    tokens_used: int = 0  # cached input is left out, as in Codex
    time_used_ms: int = 0
    created_ms: int
    updated_ms: int
    budget: BudgetTerms  # that its turns share

    @property
    def tokens_left(self) -> int | None:
        return None if self.token_budget is None else max(self.token_budget - self.tokens_used, 0)
