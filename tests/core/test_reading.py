import pytest
import trio

from core.fakes.host import say
from core.fakes.resources import call, never
from treadle_core.shown_status import filled_in, shown_status
from treadle_core.threads.pump import LIVE_ITEMS
from treadle_core.threads.status import IDLE, NOT_LOADED, SYSTEM_ERROR, Active, Inactive
from treadle_core.values import outcomes
from treadle_core.values.errors import ModelError
from treadle_core.values.events import Delta, Errored, ItemAbandoned
from treadle_core.values.history import History, as_cut_off
from treadle_core.values.items import AgentMessage, AgentStatus, CommandExecution, TurnError
from treadle_core.values.records import ItemStarted, TurnEnded, TurnStarted

START = TurnStarted(turn_id="t", at_ms=1000)
WAITING = Active(("waitingOnApproval",))


async def test_a_status_change_precedes_the_turn_notification_behind_it(host, thread):
    await host.send(thread)

    order = [
        type(each) for each in host.events(thread, Active | Inactive | TurnStarted | TurnEnded)
    ]
    assert order == [Active, TurnStarted, Inactive, TurnEnded]


async def test_a_turn_that_the_pump_has_not_seen_yet_is_shown_as_active(host, thread, logs):
    both = []

    def read(_):
        both.extend((shown_status(host.manager, thread.id), host.status(thread)))

    await thread.submit(say(), read)

    assert both == [Active(), IDLE]
    [line] = [line for line in logs if line["event"] == "status.corrected"]
    assert (line["watched"], line["agent_status"], line["live_turn"]) == ("idle", "running", False)


async def test_an_error_shows_until_the_next_turn_starts(host, thread):
    await host.send(thread, "go", ModelError("broken"))
    assert shown_status(host.manager, thread.id) == SYSTEM_ERROR

    await host.occupy(thread)

    assert shown_status(host.manager, thread.id) == Active()
    assert shown_status(host.manager, "unknown") == NOT_LOADED


@pytest.mark.parametrize(
    ("watched", "agent", "shown"),
    [
        (NOT_LOADED, "running", NOT_LOADED),
        (IDLE, "errored", SYSTEM_ERROR),
        (IDLE, "shutdown", NOT_LOADED),
        (None, "notFound", NOT_LOADED),
        (WAITING, "running", WAITING),
        (WAITING, "completed", WAITING),
        (None, "running", Active()),
        (None, "pendingInit", IDLE),
        (None, "interrupted", IDLE),
        (None, "completed", IDLE),
    ],
)
def test_a_sub_agents_status_is_filled_in_from_its_agent_status(watched, agent, shown):
    assert filled_in(watched, AgentStatus(status=agent)) == shown


def test_an_error_is_noted_on_the_open_turn_and_the_ending_settles_its_status():
    error = TurnError(message="broken")
    history = History([START, Errored(turn_id="t", error=error, will_retry=False)])
    assert (history.turn("t").status, history.turn("t").error) == ("inProgress", error)

    history.apply(TurnEnded(turn_id="t", at_ms=3500, status="failed", error=error))

    assert (history.turn("t").status, history.turn("t").duration_ms) == ("failed", 2500)


def test_a_message_being_written_shows_its_text_so_far_until_it_is_abandoned():
    history = History([START, ItemStarted(turn_id="t", item=AgentMessage(id="m"), at_ms=0)])
    for text in "ab":
        history.apply(Delta(turn_id="t", item_id="m", kind="message", text=text))
    assert history.turn("t").answer.text == "ab"

    history.apply(ItemAbandoned(turn_id="t", item_id="m"))

    assert history.turn("t").items == ()


def test_a_stored_turn_that_nobody_runs_is_shown_as_cut_off():
    work = ItemStarted(turn_id="t", item=CommandExecution(id="c", command="x", cwd="/"), at_ms=0)

    turn = as_cut_off(History([START, work]).turn("t"))

    assert (turn.status, turn.error) == ("interrupted", outcomes.CRASHED.error)
    assert turn.items[0].status == "failed"


async def test_nothing_falls_between_a_stale_read_and_the_live_events(host, thread):
    await host.send(thread, "old")
    await host.send(thread, "live", [gate := trio.Event(), "done"])

    with thread.pump.following() as follower:
        stale = host.stored(thread)
        gate.set()
        await host.finished(thread)
        await host.send(thread, "new", never())

    assert follower.merge(stale) == host.seen(thread)


async def test_a_long_turn_holds_few_items_and_still_reads_whole(host, resources, thread):
    await host.send(thread, "go", *[[f"step {n}", call("any")] for n in range(40)], never())

    (live,) = thread.pump.live.turns()
    assert len(live.items) <= LIVE_ITEMS + 2
    with thread.pump.following() as follower:
        assert follower.merge(host.stored(thread)) == host.seen(thread)
