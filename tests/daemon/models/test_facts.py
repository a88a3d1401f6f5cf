"""A model's window and prices, from the settings and from its server."""

import pytest

from treadle_core.values.errors import ContextOverflow
from treadle_core.values.items import Tokens

from .scripted import answer, refusal


@pytest.mark.parametrize(
    "words",
    [
        "prompt is too long: 210000 tokens > 131072 maximum",
        "This model's maximum context length is 131072 tokens. However, you requested 140000",
        "Prompt contains 140000 tokens, too large for model with 131072 maximum context length",
        "request (140000 tokens) exceeds the available context size (131072 tokens)",
        "input length and `max_tokens` exceed context limit: 120000 + 32000 > 131,072",
    ],
)
async def test_an_overflow_that_names_the_window_teaches_it(caller, remote, words):
    remote.script(*[refusal(400, message=words)] * 8)
    with pytest.raises(ContextOverflow):
        await (model := caller()).ask()
    assert model.model.context_window == 131072


@pytest.mark.parametrize(("prompt", "cost"), [("0.000002", 11.1), ("-1", None), ("nan", None)])
async def test_a_servers_list_gives_prices_unless_they_vary(caller, remote, prompt, cost):
    pricing = {"prompt": prompt, "completion": "0.00001", "input_cache_read": "0.0000002"}
    remote.pages["/v1/models"] = answer({"data": [{"id": "m", "pricing": pricing}]})
    model = caller("chat").model

    await model.look_up()

    tokens = Tokens(input_tokens=10**6, cached_input_tokens=500_000, output_tokens=10**6)
    assert (model.prices and model.prices.cost_usd(tokens)) == cost
