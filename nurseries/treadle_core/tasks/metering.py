"""Each model request is first allowed by the turn's limits, and then entered in the ledger."""

import attrs
import structlog
import trio

from treadle_core.ports import Model, ModelRequest
from treadle_core.state.conversation import estimate_request
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.errors import Refusal
from treadle_core.values.items import Tokens
from treadle_core.values.limits import Limits
from treadle_core.values.records import Purpose, Spent
from treadle_core.values.settings import ThreadSettings

log = structlog.get_logger()


async def require_price(limits: Limits, model: Model, settings: ThreadSettings) -> None:
    """Refuse a limit on cost that could not be kept."""
    if limits.on_cost and model.prices is None:
        await model.look_up()
        if model.prices is None:
            table = f'model_providers.{settings.model_provider}.models."{settings.model}"'
            raise Refusal(
                f"`limits.{limits.on_cost}` cannot be kept, because the price of model "
                f"`{settings.model}` is unknown. Set `input_price` and `output_price` in "
                f"[{table}], or do without that limit",
                {"reason": "priceUnknown"},
            )


async def admit(turn: ActiveTurn, model: Model) -> None:
    """Return only if one more request may be made. Otherwise the turn is stopped."""
    budget, today_usd = turn.budget, 0.0
    await require_price(budget.limits, model, turn.settings)
    if budget.limits.daily_cost_usd is not None:
        with turn.waiting("store"):
            today_usd = await turn.spent_today()
    is_late = budget.seconds_left(turn.now_ms()) == 0
    if outcome := budget.out_of_time() if is_late else budget.exhausted(today_usd):
        turn.stop(outcome)
        await trio.sleep_forever()
    budget.steps += 1


def estimate(turn: ActiveTurn, request: ModelRequest, output_tokens: int) -> Tokens:
    """For a response whose provider gave no count. What was cached before is taken to be so now."""
    input_tokens, last = estimate_request(request), turn.state.usage.last
    is_caching = last.cached_input_tokens or last.cache_write_input_tokens
    return Tokens(
        input_tokens=input_tokens,
        cached_input_tokens=min(input_tokens, last.input_tokens) if is_caching else 0,
        output_tokens=output_tokens,
        total_tokens=input_tokens + output_tokens,
    )


@attrs.frozen(kw_only=True)
class Charge:
    purpose: Purpose
    tokens: Tokens
    estimated: bool
    finished: bool
    response_id: str | None = None


def enter(turn: ActiveTurn, model: Model, charge: Charge) -> None:
    prices, tokens = model.prices, charge.tokens
    spent = Spent(
        id=turn.state.clock.new_id(),
        turn_id=turn.id,
        budget_id=turn.budget.terms.id,
        at_ms=turn.now_ms(),
        provider=turn.settings.model_provider,
        model=turn.settings.model,
        purpose=charge.purpose,
        tokens=tokens,
        cost_usd=prices.cost_usd(tokens) if prices else None,
        estimated=charge.estimated,
        finished=charge.finished,
    )
    turn.state.record(spent)
    turn.count(spent)
    fields = {
        "response_id": charge.response_id,
        "purpose": spent.purpose,
        "input_tokens": tokens.input_tokens,
        "cached_input_tokens": tokens.cached_input_tokens,
        "cache_write_input_tokens": tokens.cache_write_input_tokens,
        "output_tokens": tokens.output_tokens,
        "reasoning_output_tokens": tokens.reasoning_output_tokens,
        "cost_usd": "unknown" if spent.cost_usd is None else spent.cost_usd,
        "estimated": spent.estimated or None,
    }
    if spent.finished:
        log.info("model.responded", **fields)
    else:
        log.info("model.broke_off", **fields)
