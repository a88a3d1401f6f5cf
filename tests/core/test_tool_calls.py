import pytest
import trio

from core.fakes.host import passes
from core.fakes.resources import call, texts
from treadle_core.state.conversation import paired
from treadle_core.threads import ops
from treadle_core.values import outcomes
from treadle_core.values.entries import ToolResult, result_of, user_says
from treadle_core.values.errors import ToolError


async def test_a_call_is_on_disk_before_it_runs_and_its_result_goes_back(host, resources, thread):
    @resources.tool
    async def look(call, turn):
        return f"saved: {call in host.disk[thread.id].entries()}"

    await host.send(thread, "go", call("look"))

    assert texts(resources.requests[-1]) == ["go", "saved: True"]


async def test_calls_run_side_by_side_except_for_those_that_run_alone(host, resources, thread):
    started = {}

    async def shared(call, turn):
        started[call.call_id] = trio.current_time()
        await trio.sleep(1)
        return ""

    async def alone(call, turn):
        return await shared(call, turn)

    resources.tool(shared)
    resources.tool(alone, runs_alone=True)
    calls = [call("shared", "a"), call("shared", "b"), call("alone", "c"), call("shared", "d")]

    await host.send(thread, "go", calls)
    await host.finished(thread)

    assert started == {"a": 0, "b": 0, "c": 1, "d": 2}


@pytest.mark.parametrize(
    ("name", "failure", "told"),
    [
        ("broken", ToolError("no such file"), "no such file"),
        ("broken", KeyError("secret"), "The tool failed unexpectedly."),
        ("other", None, "There is no tool named 'other'. The tools are: broken."),
    ],
)
async def test_a_failed_call_is_told_to_the_model(host, resources, thread, name, failure, told):
    @resources.tool
    async def broken(call, turn):
        raise failure

    await host.send(thread, "go", call(name))

    assert texts(resources.requests[-1]) == ["go", told]
    assert host.seen(thread)[0].status == "completed"


async def test_an_interrupted_call_gets_a_result_even_if_its_id_was_used_before(
    host, resources, thread
):
    durations = [0, float("inf")]

    @resources.tool
    async def wait(call, turn):
        await trio.sleep(durations.pop(0))
        return "waited"

    turn_id = await host.send(thread, "go", call("wait", "same"), call("wait", "same"))
    await host.send(thread, ops.Interrupt(turn_id))
    await host.send(thread)

    results = [entry for entry in resources.requests[-1].entries if isinstance(entry, ToolResult)]
    assert [result.failed for result in results] == [False, True]


async def test_no_call_starts_once_the_turn_is_stopped(host, resources, thread):
    ran = []

    async def stop(call, turn):
        ran.append(call.call_id)
        await thread.submit(ops.Interrupt(turn.id))
        return ""

    resources.tool(stop, runs_alone=True)

    await host.send(thread, "go", [call("stop", "first"), call("stop", "second")])

    assert ran == ["first"]


@pytest.mark.parametrize("delay", range(1, 13))
async def test_a_call_that_is_about_to_start_beside_others_does_not_once_the_turn_is_stopped(
    host, resources, thread, delay
):
    happened = []

    @resources.tool
    async def stop(call, turn):
        await passes(delay)
        turn.stop(outcomes.looped("look"))
        happened.append("stopped")
        return ""

    @resources.tool
    async def look(call, turn):
        happened.append("started")
        return ""

    await host.send(thread, "go", [call("stop"), *(call("look", f"look-{n}") for n in range(20))])

    assert happened[-1] == "stopped"


def test_a_context_from_elsewhere_is_mended():
    lonely, stray = call("lonely"), result_of(call("lost"), "stray")

    first, second, third = paired([stray, lonely, user_says("next")])

    assert (first, third) == (lonely, user_says("next"))
    assert (second.call_id, second.failed) == ("lonely", True)
