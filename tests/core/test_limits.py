import pytest
import trio

from core.fakes.host import mail, say
from core.fakes.resources import call, never, texts
from treadle_core.ports import Fragment
from treadle_core.tasks.kinds import Compact
from treadle_core.threads import ops
from treadle_core.values.errors import ModelError, Refusal
from treadle_core.values.items import Tokens
from treadle_core.values.limits import Limits
from treadle_core.values.prices import Prices, Rates

PRICES = Prices((Rates(input=10, cached_input=1, cache_write=20, output=100),))
TEN_CENTS = Tokens(input_tokens=10_000, total_tokens=10_000)
STEP = [call("any"), TEN_CENTS]


def limit_of(turn):
    assert turn.status == "failed" and turn.error.additional_details in turn.error.message
    return turn.error.additional_details


@pytest.mark.parametrize(
    ("name", "value"), [("turn_steps", 3), ("turn_tokens", 25_000), ("turn_cost_usd", 0.3)]
)
async def test_a_turn_stops_at_a_limit_and_can_be_continued(host, resources, thread, name, value):
    resources.prices, resources.configured_limits = PRICES, Limits(**{name: value})

    await host.send(thread, "go", STEP, STEP, STEP)
    assert (limit_of(host.seen(thread)[0]), len(resources.requests)) == (f"limits.{name}", 3)

    await host.send(thread, "go on")
    assert host.seen(thread)[1].status == "completed"
    assert sum("no tool named" in text for text in texts(resources.requests[-1])) == 3


async def test_an_answer_in_the_last_allowed_step_completes_the_turn(host, thread):
    await host.send(thread, say(limits=Limits(turn_steps=2)), STEP, "done")

    assert host.seen(thread)[0].status == "completed"


async def test_limits_given_with_input_hold_for_that_turn_alone(host, thread):
    await host.send(thread, say(limits=Limits(turn_steps=1)), STEP)
    await host.send(thread, "again", STEP, STEP)

    assert [turn.status for turn in host.seen(thread)] == ["failed", "completed"]


async def test_input_with_limits_does_not_join_a_turn_that_lacks_them(host, thread):
    await host.occupy(thread)

    with pytest.raises(Refusal, match="limits"):
        await host.send(thread, say(limits=Limits(turn_steps=1)))


async def test_the_time_limit_ends_a_turn_in_mid_request(host, thread):
    began = trio.current_time()
    await host.send(thread, say(limits=Limits(turn_secs=60)), never())

    assert limit_of(await host.finished(thread)) == "limits.turn_secs"
    assert trio.current_time() - began == pytest.approx(60, abs=0.1)


async def test_the_daily_limit_allows_no_request_once_it_is_met(host, resources, thread):
    resources.prices, resources.today_usd = PRICES, 5
    resources.configured_limits = Limits(daily_cost_usd=5)

    await host.send(thread)

    assert (limit_of(host.seen(thread)[0]), resources.requests) == ("limits.daily_cost_usd", [])


async def test_a_cost_limit_is_refused_where_the_price_is_unknown(host, resources, thread):
    await host.send(thread)
    resources.configured_limits = Limits(turn_cost_usd=1)

    with pytest.raises(Refusal, match="price of model `m` is unknown"):
        await host.send(thread)
    await host.send(thread, Compact())
    assert "turn_cost_usd" in host.seen(thread)[-1].error.message and len(resources.requests) == 1


async def test_a_sub_agent_counts_against_its_root(host, resources, thread):
    @resources.tool
    async def delegate(call, turn):
        agents = host.agents_of(thread)
        await agents.wait([(await agents.spawn(mail("task"), turn.settings)).id])
        return "back"

    await host.send(thread, say(limits=Limits(turn_steps=3)), call("delegate"), *[STEP] * 9)

    (child,) = thread.children
    assert limit_of(host.seen(child)[0]) == limit_of(host.seen(thread)[0]) == "limits.turn_steps"
    assert len(resources.requests) == 3


async def test_a_crash_does_not_start_the_count_afresh(host, resources, thread):
    await host.send(thread, say(limits=Limits(turn_steps=3)), STEP, STEP, never())
    thread = await host.restart(thread, crash=True)

    await host.send(thread, ops.Continue(), STEP, STEP)

    assert limit_of(host.stored(thread)[-1]) == "limits.turn_steps"
    assert len(host.disk[thread.id].ledger) == 3


async def test_the_ledger_counts_what_broke_off_but_not_what_was_refused(host, resources, thread):
    resources.prices = PRICES
    refused, cut = ModelError("busy", retry="request"), ModelError("cut", retry="stream")
    await host.send(
        thread, "x" * 400, refused, [Fragment("message", "y" * 40), cut], ["ok", TEN_CENTS]
    )
    await host.finished(thread)
    await host.send(thread, ops.Interrupt(await host.send(thread, Compact(), never())))
    await host.finished(thread)

    broken, whole, interrupted = host.disk[thread.id].ledger
    assert (broken.tokens.input_tokens, broken.tokens.output_tokens) == (100, 10)
    assert (broken.estimated, broken.finished, broken.cost_usd) == (True, False, 0.002)
    assert (whole.estimated, whole.finished, whole.cost_usd) == (False, True, 0.1)
    assert (interrupted.purpose, interrupted.finished) == ("compaction", False)


def test_each_kind_of_token_has_its_rate_and_a_step_raises_them_all():
    dear = Rates(above_tokens=1000, input=20, cached_input=2, cache_write=40, output=200)
    prices = Prices((*PRICES.rates, dear))
    kinds = {"cached_input_tokens": 500, "cache_write_input_tokens": 400, "output_tokens": 10}

    assert prices.cost_usd(Tokens(input_tokens=1000, **kinds)) == 0.0105
    assert prices.cost_usd(Tokens(input_tokens=1001, **kinds)) == 0.02102
