"""A total of the ledger, in words."""

from treadle.cli.client import Object
from treadle.cli.layout import counted


def cost_of(total: Object) -> str:
    if total["unpricedResponses"] == total["responses"]:
        return "unknown"
    known = total["pricedCostUsd"]
    amount = f"${known:,.4f}" if 0 < known <= 0.1 else f"${known:,.2f}"
    if 0 < known < 0.0001:  # which must not look free
        amount = "under $0.0001"
    return f"{amount} + unknown" if total["unpricedResponses"] else amount


def summary_of(total: Object) -> str:
    tokens = total["tokens"]
    facts = [
        counted(total["responses"], "response"),
        f"{counted(tokens['inputTokens'], 'token')} in ({tokens['cachedInputTokens']:,} read from "
        f"the cache, {tokens['cacheWriteInputTokens']:,} written to it)",
        f"{tokens['outputTokens']:,} out ({tokens['reasoningOutputTokens']:,} of reasoning)",
        f"cost {cost_of(total)}",
    ]
    if estimated := total["estimatedResponses"]:
        facts.append(f"with {counted(estimated, 'response')} estimated")
    return ", ".join(facts)
