"""A program that prints what the `genai-prices` package knows of one model, as JSON.

It reads a provider's address, a provider's name and a model's name as a JSON array. It is a
process of its own because the package takes half a second and 26 MB that would never be freed.
"""

import contextlib
import datetime
import json
import sys

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

# Some prices depend on the time of day.
PERIOD_MINUTES = 30
_KINDS = {
    "input": "input_mtok",
    "cachedInput": "cache_read_mtok",
    "cacheWrite": "cache_write_mtok",
    "output": "output_mtok",
}


def find(address: str, provider: str, model: str) -> ModelInfo | None:
    """A gateway that the package does not know is taken to charge as the model's maker does."""
    snapshot = get_snapshot()
    seller = None
    for name, url in ((None, address), (provider, None)):
        with contextlib.suppress(LookupError):
            seller = seller or snapshot.find_provider(None, name, url)
    by_name = ((model, None), (model, "openrouter"), (model.rpartition("/")[2], None))
    for reference, name in by_name[:1] if seller else by_name:
        with contextlib.suppress(LookupError):
            if name is None or "/" in model:
                return snapshot.find_provider_model(reference, seller, name, None)[1]
    return None


def rates_of(price: ModelPrice) -> list[dict[str, float]]:
    stated = {kind: getattr(price, name, None) for kind, name in _KINDS.items()}
    if stated["input"] is None or stated["output"] is None:
        return []
    amounts = {kind: stated["input"] if each is None else each for kind, each in stated.items()}
    tiered = [each for each in amounts.values() if isinstance(each, TieredPrices)]
    starts = sorted({0, *(tier.start for each in tiered for tier in each.tiers)})
    return [
        {"aboveTokens": start} | {kind: _at(each, start) for kind, each in amounts.items()}
        for start in starts
    ]


def _at(amount: object, start: int) -> float:
    if isinstance(amount, TieredPrices):
        amount = [amount.base, *(tier.price for tier in amount.tiers if tier.start <= start)][-1]
    return float(str(amount))


def main() -> None:
    now = datetime.datetime.now(datetime.UTC)
    model, periods, before = find(*json.load(sys.stdin)), [], None
    for minute in range(0, 24 * 60, PERIOD_MINUTES):
        moment = now.replace(hour=minute // 60, minute=minute % 60)
        rates = rates_of(model.get_prices(moment)) if model and model.prices else []
        if rates and rates != before:
            periods.append({"fromMinute": minute, "prices": {"rates": rates}})
        before = rates
    window = model and model.context_window
    json.dump({"day": now.date().isoformat(), "window": window, "periods": periods}, sys.stdout)


if __name__ == "__main__":
    main()
