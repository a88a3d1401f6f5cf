"""The limits that a user may set on a turn. They are stored, so the rule in `items` holds."""

import attrs

from treadle_core.values.ids import TurnId

COMPACT_AT_PERCENT = 90  # of a model's window, unless the settings give a number of tokens


@attrs.frozen(kw_only=True)
class Limits:
    turn_steps: int | None = None
    turn_tokens: int | None = None
    turn_cost_usd: float | None = None
    turn_secs: float | None = None
    daily_cost_usd: float | None = None

    @property
    def on_cost(self) -> str | None:
        """The name of a limit that cannot be kept without knowing the model's price."""
        names = ("turn_cost_usd", "daily_cost_usd")
        return next((name for name in names if getattr(self, name) is not None), None)

    def overridden_by(self, other: "Limits | None") -> "Limits":
        if other is None:
            return self
        return attrs.evolve(self, **attrs.asdict(other, filter=lambda _, set: set is not None))


@attrs.frozen(kw_only=True)
class BudgetTerms:
    """What it takes, beside the ledger, to go on with a budget after a restart."""

    id: TurnId  # of the turn that opened it
    opened_ms: int
    overrides: Limits | None = None  # of the limits in the settings
