import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import passes
from core.fakes.resources import texts
from treadle_core.tasks.kinds import UserShell
from treadle_core.threads import ops
from treadle_core.values.errors import ModelError
from treadle_core.values.records import TurnStarted


async def test_a_command_is_a_regular_turn_that_asks_no_model(host, resources, thread):
    await host.send(thread, UserShell("ls"))
    assert resources.settings_used == []
    assert host.events(thread, TurnStarted)[0].kind == "regular"

    await host.send(thread, "what was that?")

    assert texts(resources.requests[0]) == ["ran ls", "what was that?"]


async def test_a_command_during_a_turn_is_part_of_it_and_keeps_it_open(host, resources, thread):
    resources.in_shell = lambda: trio.sleep(5)
    turn_id = await host.send(thread, "go", [gate := trio.Event(), "done"])

    assert await host.send(thread, UserShell("ls")) == turn_id
    gate.set()

    turn = await host.finished(thread)
    assert (turn.items[1].status, turn.duration_ms) == ("completed", 5000)
    assert len(resources.requests) == 1


async def test_input_during_a_command_is_answered_after_it(host, resources, thread):
    resources.in_shell = lambda: trio.sleep(5)
    turn_id = await host.send(thread, UserShell("ls"))

    assert await host.send(thread, "explain") == turn_id

    assert (await host.finished(thread)).answer.text == "ok"
    assert sorted(texts(resources.requests[0])) == ["explain", "ran ls"]


async def test_an_interrupt_stops_a_command(host, resources, thread):
    resources.in_shell = trio.sleep_forever

    await host.send(thread, ops.Interrupt(await host.send(thread, UserShell("sleep"))))

    [turn] = host.stored(thread)
    assert (turn.status, turn.items[0].status) == ("interrupted", "failed")


@pytest.mark.parametrize("delay", range(4))
async def test_a_command_that_races_a_turns_failure_is_accepted(host, thread, delay):
    results = []
    for _ in range(10):  # the scheduler's order within a pass is random
        await host.send(thread, "go", [gate := trio.Event(), ModelError("broken")])
        results.append(host.attempt(thread.submit, UserShell("ls")))
        await passes(delay)
        gate.set()
        await wait_all_tasks_blocked()

    assert {type(turn_id) for [turn_id] in results} == {str}


async def test_a_command_that_arrives_as_its_turn_is_cancelled_is_no_crash(host, logs):
    for delay in [*range(6)] * 20:  # each time under another schedule
        await host.occupy(thread := await host.new_thread())
        host.attempt(thread.submit, UserShell("true"))
        await passes(delay)

        await host.cancel()

        await host.boot()
    assert [line["event"] for line in logs if "crashed" in line["event"]] == []
