"""The ledger's totals, for the commands."""

import attrs

from treadle.app_server.methods.registry import Call, method
from treadle.store import ledger, listing, schema
from treadle.text.codec import fields_of
from treadle_core.values.ids import ThreadId, TurnId


@attrs.frozen(kw_only=True)
class CostParams:
    since_ms: int = 0


@method("treadle/cost")
async def cost(call: Call, params: CostParams) -> object:
    """A thread's figures include its sub-agents'. Days are in order, and the rest dearest first."""

    def read(db: schema.Connection) -> object:
        def dearest_first(by: ledger.Grouping) -> list[tuple[str, ledger.Total]]:
            return sorted(
                ledger.totals(db, by, since_ms=params.since_ms).items(),
                key=lambda row: (-row[1].priced_cost_usd, -row[1].tokens.total_tokens),
            )

        days = ledger.totals(db, "day", since_ms=params.since_ms)
        return {
            "total": ledger.total(db, since_ms=params.since_ms),
            "days": [{"day": day, **fields_of(total)} for day, total in days.items()],
            "models": [{"model": key, **fields_of(total)} for key, total in dearest_first("model")],
            "threads": [
                {
                    "id": key or None,
                    "title": listing.title_of(db, ThreadId(key)),
                    **fields_of(total),
                }
                for key, total in dearest_first("tree")
            ],
        }

    await call.daemon.accounts.settle()
    return await call.daemon.database.read(read, is_scan=True)


@attrs.frozen(kw_only=True)
class TurnParams:
    thread_id: ThreadId
    turn_id: TurnId


@method("treadle/turnCost")
async def turn_cost(call: Call, params: TurnParams) -> object:
    by_turn = await call.daemon.database.read(
        lambda db: ledger.totals_by_turn(db, params.thread_id)
    )
    return by_turn.get(params.turn_id, ledger.Total())
