"""What a piece of work has used, and may use.

A turn that a client starts opens a budget. The turns that go on with its work are handed the same
object: those of its sub-agents, and the one that takes it up after a restart.
"""

from collections.abc import Iterable

import attrs

from treadle_core.values import outcomes
from treadle_core.values.limits import BudgetTerms, Limits
from treadle_core.values.outcomes import Outcome
from treadle_core.values.records import Spent


@attrs.define(eq=False)
class Budget:
    terms: BudgetTerms
    steps: int = 0
    tokens: int = 0
    cost_usd: float = 0
    _limits: Limits | None = attrs.field(default=None, init=False)

    @classmethod
    def restored(cls, terms: BudgetTerms, ledger: Iterable[Spent]) -> "Budget":
        budget = cls(terms)
        for spent in ledger:
            budget.steps += 1
            budget.charge(spent)
        return budget

    @property
    def limits(self) -> Limits:
        return self._limits or Limits()

    def apply_settings(self, configured: Limits) -> None:
        """The first turn to use the budget decides, so a sub-agent's own settings loosen none."""
        self._limits = self._limits or configured.overridden_by(self.terms.overrides)

    def charge(self, spent: Spent) -> None:
        self.tokens += spent.tokens.total_tokens
        self.cost_usd += spent.cost_usd or 0

    def seconds_left(self, now_ms: int) -> float | None:
        limit = self.limits.turn_secs
        return None if limit is None else max(limit - (now_ms - self.terms.opened_ms) / 1000, 0)

    def out_of_time(self) -> Outcome:
        return outcomes.limit_met("turn_secs", f"{self.limits.turn_secs:g} s have passed")

    def exhausted(self, today_usd: float) -> Outcome | None:
        """How the turn ends, if it may make no further model request."""
        limits = self.limits
        for name, used, limit, wording in (
            ("turn_steps", self.steps, limits.turn_steps, "{:,} of {:,} model requests"),
            ("turn_tokens", self.tokens, limits.turn_tokens, "{:,} of {:,} tokens"),
            ("turn_cost_usd", self.cost_usd, limits.turn_cost_usd, "${:.6g} of ${:g}"),
            ("daily_cost_usd", today_usd, limits.daily_cost_usd, "${:.6g} of today's ${:g}"),
        ):
            if limit is not None and round(used, 9) >= limit:
                return outcomes.limit_met(name, f"it has used {wording.format(used, limit)}")
        return None
