import gc
import weakref

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import passes, say
from core.fakes.resources import call, never
from treadle_core.tasks import kinds
from treadle_core.threads.idle import IdleTimer
from treadle_core.threads.status import IDLE, NOT_LOADED, Active
from treadle_core.values import outcomes, questions
from treadle_core.values.errors import Refusal, ShuttingDown
from treadle_core.values.events import ShutdownComplete
from treadle_core.watch import Watch

DELAY = 1800


async def unloaded_at(thread):
    await thread.terminated.wait()
    return trio.current_time()


async def test_an_unwatched_idle_thread_unloads_after_thirty_minutes(host, thread):
    assert await unloaded_at(thread) == DELAY
    assert host.events(thread) == [NOT_LOADED, ShutdownComplete()]


async def test_a_thread_is_freed_as_it_unloads_without_the_garbage_collector(host):
    thread = await host.new_thread()
    await host.send(thread)
    parts = [weakref.ref(part) for part in (thread, thread.submissions, thread.state)]
    gc.disable()
    try:
        await thread.terminated.wait()
        del thread
        await wait_all_tasks_blocked()
        assert [part() for part in parts] == [None, None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize(("unsubscribed", "ended"), [(100, 5000), (5000, 100)])
async def test_the_delay_runs_from_the_later_of_two_moments(host, thread, unsubscribed, ended):
    thread.note_subscribers(1)
    await host.send(thread, "go", [gate := trio.Event(), "done"])

    steps = {unsubscribed: lambda: thread.note_subscribers(0), ended: gate.set}
    for moment in sorted(steps):
        await trio.sleep_until(moment)
        steps[moment]()

    assert await unloaded_at(thread) == 5000 + DELAY


async def test_a_turn_too_short_to_be_seen_still_restarts_the_delay(host, thread):
    await trio.sleep(1000)
    await host.send(thread)

    assert await unloaded_at(thread) == 1000 + DELAY


async def test_a_pending_question_keeps_a_thread_loaded(host, resources, thread):
    @resources.tool
    async def inquire(call, turn):
        await turn.ask(questions.UserInputRequest(item_id="i", questions=()))

    await host.send(thread, "go", call("inquire"))
    await trio.sleep(10 * DELAY)

    assert host.status(thread) == Active(("waitingOnUserInput",))
    assert thread.idle.statistics().unload_at_ms is None


@pytest.mark.parametrize("delay", range(6))
async def test_input_at_the_very_deadline_is_refused_or_runs_on(host, resources, thread, delay):
    resources.script(never())
    await trio.sleep_until(DELAY)
    await passes(delay)
    result = host.attempt(thread.submit, say())
    await trio.sleep(1)

    turns = [turn.status for turn in host.seen(thread)]
    assert turns == ([] if isinstance(result[0], Refusal) else ["inProgress"])


async def test_a_request_under_way_defers_the_unload_and_says_so(host, resources, thread):
    await trio.sleep_until(DELAY - 1)
    resources.before_reading = lambda: trio.sleep(2)

    await host.send(thread)

    assert thread.idle.statistics().last_deferred_because == "a request is using it"
    assert host.seen(thread)[0].status == "completed"


async def test_a_turn_whose_submitter_has_left_defers_the_unload(host, thread):
    await trio.sleep_until(DELAY - 1)
    host.stall_disk()
    with trio.move_on_after(0.5):
        await thread.submit(say())

    await trio.sleep(1)

    assert thread.idle.statistics().last_deferred_because == "a turn is about to start"


async def test_the_recheck_finds_a_running_agent_that_the_status_does_not_show_yet(host, thread):
    reasons = []

    await thread.submit(say(), lambda _: reasons.append(thread.reason_to_stay()))

    assert reasons == ["its AgentStatus is running"]


async def test_a_subscriber_who_comes_as_the_deadline_fires_keeps_the_thread(host):
    timer = IdleTimer(10, host.clock.now_ms)
    expired = host.attempt(timer.expire, Watch(IDLE), lambda: None)
    await wait_all_tasks_blocked()

    trio.lowlevel.current_clock().jump(10)
    timer.note_subscribers(0)  # which fires the scope, since its deadline has passed
    timer.note_subscribers(1)
    await trio.sleep(100)

    assert expired == []


async def test_with_no_delay_whoever_loads_a_thread_still_gets_to_subscribe(host):
    host.configure(unload_delay_seconds=0)
    threads = []
    for _ in range(20):
        threads.append(thread := await host.new_thread())
        thread.note_subscribers(1)
    await trio.sleep(10)

    assert not any(thread.closing for thread in threads)


async def test_a_drain_waits_for_turns_and_logs_the_count_as_it_falls(host, logs):
    gates = [trio.Event(), trio.Event()]
    for gate in gates:
        await host.send(await host.new_thread(), "go", [gate, "done"])
    (await host.new_thread()).note_subscribers(1)
    drained = host.attempt(host.manager.drain)

    for gate in gates:
        await wait_all_tasks_blocked()
        assert drained == []
        gate.set()
    await wait_all_tasks_blocked()

    assert drained == [None]
    assert [line["running"] for line in logs if line["event"] == "drain.waiting"] == [2, 1]


async def test_a_drain_waits_for_a_turn_whose_start_is_still_being_saved(host, thread):
    host.stall_disk()
    host.attempt(thread.submit, say())
    await wait_all_tasks_blocked()
    drained = host.attempt(host.manager.drain)
    await wait_all_tasks_blocked()
    assert drained == []

    await host.mend_disk()

    assert (await host.finished(thread)).status == "completed"
    assert drained == [None]


async def test_a_drain_refuses_new_work_but_not_steering(host, thread):
    turn_id = await host.occupy(thread)
    host.attempt(host.manager.drain)
    await wait_all_tasks_blocked()

    for op in say(), kinds.Compact(), kinds.UserShell("true"):
        with pytest.raises(ShuttingDown):
            await thread.submit(op)
    with pytest.raises(ShuttingDown):
        await host.new_thread()
    assert await thread.submit(say(steer_turn=turn_id)) == turn_id


async def test_input_still_being_read_when_a_drain_ends_starts_no_turn(host, resources, thread):
    resources.before_reading = lambda: trio.sleep(1)
    result = host.attempt(thread.submit, say())
    await wait_all_tasks_blocked()

    await host.manager.drain()
    await trio.sleep(2)

    assert isinstance(result[0], ShuttingDown)


async def test_a_drain_that_runs_out_of_time_says_so_in_the_turn(host, thread, logs):
    turn_id = await host.occupy(thread)
    with trio.move_on_after(30):
        await host.manager.drain()
    await host.manager.close_all(outcomes.DRAIN_TIMED_OUT)

    [line] = [line for line in logs if line["event"] == "drain.waiting"]
    assert (line["turns"], line["seconds_left"]) == ([f"{thread.id}/{turn_id}"], 30)
    assert "drain" in host.stored(thread)[0].error.message
