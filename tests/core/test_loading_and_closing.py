import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import passes, say
from core.fakes.resources import never
from treadle_core.threads import ops
from treadle_core.values import outcomes
from treadle_core.values.errors import NotLoaded, Refusal, ShuttingDown
from treadle_core.values.events import ShutdownComplete
from treadle_core.values.records import TurnEnded


@pytest.fixture
async def unloaded(host, thread):
    await host.send(thread)
    await thread.shutdown_and_wait()
    return thread.id


async def test_closing_ends_the_turn_and_then_everything_else(host, resources, thread):
    jobs = []

    async def background():
        try:
            await trio.sleep_forever()
        finally:
            jobs.append("stopped")

    thread.spawn(background)
    await host.occupy(thread)
    host.stall_disk()
    await host.send(thread, ops.Shutdown())
    assert jobs == []

    await host.mend_disk()
    await thread.terminated.wait()

    ending, last = host.events(thread, TurnEnded | ShutdownComplete)
    assert (ending.error, last) == (outcomes.THREAD_CLOSED.error, ShutdownComplete())
    assert (resources.streams, resources.opened, jobs) == (0, 0, ["stopped"])
    assert host.store.owned == set()


async def test_a_thread_is_forgotten_only_once_it_has_terminated(host, thread):
    await host.occupy(thread)
    host.stall_disk()
    closers = [host.attempt(thread.shutdown_and_wait) for _ in range(2)]
    await wait_all_tasks_blocked()
    closers.append(host.attempt(host.manager.close, thread.id))
    await wait_all_tasks_blocked()
    assert (closers, host.manager.peek(thread.id)) == ([[], [], []], thread)

    await host.mend_disk()
    await wait_all_tasks_blocked()

    assert (closers, host.manager.peek(thread.id)) == ([[None]] * 3, None)


async def test_a_closed_thread_refuses_input_and_may_be_closed_again(thread):
    await thread.shutdown_and_wait()
    await thread.shutdown_and_wait()

    with pytest.raises(Refusal, match="being closed"):
        await thread.submit(say())


@pytest.mark.parametrize("delay", range(16))
async def test_a_close_at_any_point_of_a_start_refuses_it_or_ends_it(
    host, resources, thread, delay
):
    resources.script(never())
    result = host.attempt(thread.submit, say())
    await passes(delay)

    await thread.shutdown_and_wait()
    await wait_all_tasks_blocked()

    started = [] if isinstance(result[0], Refusal) else [(result[0], "interrupted")]
    assert [(turn.id, turn.status) for turn in host.seen(thread)] == started


async def test_input_still_being_read_at_a_close_starts_no_turn(host, resources, thread):
    resources.before_reading = lambda: trio.sleep(1)
    result = host.attempt(thread.submit, say())
    await wait_all_tasks_blocked()

    await thread.shutdown_and_wait()

    assert "being closed" in result[0].message


async def test_loads_at_the_same_time_share_one_runtime(host, unloaded):
    loads = [host.attempt(host.manager.load, unloaded) for _ in range(3)]
    await wait_all_tasks_blocked()

    assert loads == [[host.manager.peek(unloaded)]] * 3


async def test_a_load_waits_out_a_closing_thread_and_loads_afresh(host, thread):
    await host.occupy(thread)
    await thread.submit(ops.Shutdown())

    again = await host.manager.load(thread.id)

    assert thread.terminated.is_set()
    assert not again.closing


async def test_a_thread_outlives_the_request_that_loaded_it(host, resources, unloaded):
    resources.before_opening = lambda: trio.sleep(2)
    with trio.move_on_after(1):
        await host.manager.load(unloaded)

    assert await host.send(await host.manager.find(unloaded))


async def test_a_failed_load_gives_its_reason_and_its_claim_back(host, resources, unloaded):
    async def refuse():
        raise Refusal("a required server did not start")

    resources.before_opening = refuse

    with pytest.raises(Refusal, match="required server"):
        await host.manager.load(unloaded)
    with pytest.raises(NotLoaded):
        await host.manager.find(unloaded)
    assert host.store.owned == set()


async def test_stopping_does_not_wait_for_a_load_that_hangs(host, resources, unloaded):
    resources.before_opening = trio.sleep_forever
    load = host.attempt(host.manager.load, unloaded)
    await wait_all_tasks_blocked()

    await host.stop()

    assert isinstance(load[0], ShuttingDown)


async def test_past_the_limit_on_loaded_threads_the_refusal_names_it(host, thread):
    host.configure(max_loaded_threads=1)

    with pytest.raises(Refusal, match="max_loaded_threads"):
        await host.new_thread()


async def test_a_background_job_that_crashes_harms_nothing(host, thread, logs):
    async def broken():
        raise OSError

    thread.spawn(broken)
    await host.send(thread)

    assert host.seen(thread)[0].status == "completed"
    assert any(line["event"] == "thread.job_crashed" for line in logs)
