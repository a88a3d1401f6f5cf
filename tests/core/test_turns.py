import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import passes, say
from core.fakes.resources import call, never, texts
from treadle_core.ports import Fragment
from treadle_core.tasks import kinds
from treadle_core.threads import ops
from treadle_core.values import outcomes, review
from treadle_core.values.entries import host_says
from treadle_core.values.errors import ModelError, Refusal
from treadle_core.values.events import Errored
from treadle_core.values.items import CommandExecution
from treadle_core.values.records import ItemCompleted, TurnEnded, TurnStarted
from treadle_core.values.settings_patch import SettingsPatch


def words(turn):
    return [item.text for item in turn.items]


async def test_a_turn_is_stored_as_it_was_seen(host, thread):
    await host.send(thread, "hello", [Fragment("message", "h"), "hi"])

    [turn] = host.seen(thread)
    assert (turn.status, words(turn)) == ("completed", ["hello", "hi"])
    assert host.stored(thread) == [turn]
    assert not thread.pump.live


async def test_input_during_a_turn_joins_it(host, thread):
    first = await host.send(thread, "one", [gate := trio.Event(), "a"], "b")
    assert await host.send(thread, "two") == first
    assert await host.send(thread, say("three", steer_turn=first)) == first
    gate.set()

    assert words(await host.finished(thread)) == ["one", "a", "two", "three", "b"]


async def test_a_turn_keeps_the_settings_that_it_started_with(host, thread):
    turn_id = await host.occupy(thread)
    await thread.submit(ops.ChangeSettings(SettingsPatch(model="other")))
    assert thread.turn.settings.model == "m"

    await host.send(thread, ops.Interrupt(turn_id))
    await host.occupy(thread)

    assert thread.turn.settings.model == host.disk[thread.id].settings.model == "other"


async def test_an_output_schema_holds_for_its_own_turn_only(host, resources, thread):
    await host.send(thread, say(output_schema={"type": "object"}))
    await host.send(thread)

    assert [request.output_schema for request in resources.requests] == [{"type": "object"}, None]


async def test_the_slot_is_taken_before_the_task_runs_and_can_be_stopped_then(
    host, resources, thread
):
    host.stall_disk()
    result = host.attempt(thread.submit, say())
    await wait_all_tasks_blocked()
    assert host.events(thread, TurnStarted) == []

    await thread.submit(ops.Interrupt(thread.turn.id))
    await host.mend_disk()

    turn = await host.finished(thread)
    assert ([turn.id], turn.status, resources.requests) == (result, "interrupted", [])


async def test_steering_without_a_turn_is_refused_and_reserves_nothing(host, thread):
    with pytest.raises(Refusal, match="no active turn"):
        await thread.submit(say(steer_turn="gone"))

    assert (thread.turn, thread.working.value, host.disk) == (None, False, {})


async def test_steering_and_interrupting_another_turn_hits_nothing(host, thread):
    await host.occupy(thread)

    for late in say(steer_turn="earlier"), ops.Interrupt("earlier"):
        with pytest.raises(Refusal, match="expected active turn id"):
            await thread.submit(late)
    assert thread.turn.outcome is None


async def test_steering_that_is_slow_to_read_does_not_join_the_next_turn(host, resources, thread):
    turn_id = await host.send(thread, "go", [gate := trio.Event(), "done"])
    resources.before_reading = lambda: trio.sleep(1)
    result = host.attempt(thread.submit, say(steer_turn=turn_id))
    await wait_all_tasks_blocked()

    gate.set()
    await trio.sleep(2)

    assert "no active turn" in result[0].message
    assert len(host.seen(thread)) == 1


@pytest.mark.parametrize("delay", range(14))
async def test_input_that_races_a_turns_end_is_answered_exactly_once(
    host, resources, thread, delay
):
    await host.send(thread, "first", [gate := trio.Event(), "done"])
    result = host.attempt(thread.submit, say("late"))
    await passes(delay)
    gate.set()
    await wait_all_tasks_blocked()

    assert texts(resources.requests[-1]) == ["first", "done", "late"]
    assert [turn.id for turn in host.stored(thread) if "late" in words(turn)] == result


async def test_an_interrupt_keeps_what_was_read_and_said_and_tells_the_model(
    host, resources, thread
):
    turn_id = await host.send(thread, "go", [Fragment("message", "half"), never()])
    await host.send(thread, "unread")

    await host.send(thread, ops.Interrupt(turn_id))
    await host.send(thread, "again")

    turn = host.stored(thread)[0]
    assert (turn.status, turn.error, words(turn)) == ("interrupted", None, ["go", "half", "unread"])
    *said, marker, _ = texts(resources.requests[-1])
    assert said == ["go", "half", "unread"]
    assert "turn_interrupted" in marker


async def test_an_ending_is_on_disk_with_its_items_and_marker_before_it_is_announced(host, thread):
    turn_id = await host.send(thread, "go", [Fragment("message", "half"), never()])
    host.stall_disk()
    await host.send(thread, ops.Interrupt(turn_id))
    assert host.events(thread, TurnEnded) == []
    on_disk = []
    host.on_event = lambda _, event: on_disk.append(host.disk[thread.id].texts())

    await host.mend_disk()
    await host.finished(thread)

    assert on_disk[0][:2] == ["go", "half"]
    assert "turn_interrupted" in on_disk[0][2]


async def test_the_first_outcome_wins(host, thread):
    turn_id = await host.occupy(thread)

    await thread.submit(ops.Interrupt(turn_id))
    await thread.shutdown_and_wait()

    assert [ending.error for ending in host.events(thread, TurnEnded)] == [None]


async def test_an_error_comes_together_with_the_ending_that_it_causes(host, thread):
    await host.send(thread, "go", ModelError("no such model"))

    status, error, ending = host.events(thread)[-3:]
    assert (status.type, type(error), error.will_retry) == ("systemError", Errored, False)
    assert (ending.status, ending.error) == ("failed", error.error)


async def test_a_bug_fails_its_turn_alone(host, thread):
    await host.send(thread, "go", KeyError("bug"))
    await host.send(thread)

    failed, next_one = host.seen(thread)
    assert (failed.error, next_one.status) == (outcomes.BUG.error, "completed")


async def test_a_failure_while_being_cancelled_stays_inside_the_turn(host, resources, thread):
    async def fail_in_cleanup():
        try:
            await trio.sleep_forever()
        finally:
            raise OSError

    async def messy():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fail_in_cleanup)
            await trio.sleep_forever()

    resources.in_shell = messy
    turn_id = await host.send(thread, kinds.UserShell("mess"))
    await host.send(thread, ops.Interrupt(turn_id))
    await host.send(thread)

    assert [turn.status for turn in host.seen(thread)] == ["interrupted", "completed"]


async def test_work_left_open_is_closed_as_failed(host, resources, thread):
    @resources.tool
    async def endless(call, turn):
        turn.start_item(CommandExecution(id="command", command="sleep", cwd="/"))
        await trio.sleep_forever()

    turn_id = await host.send(thread, "go", call("endless"))
    await host.send(thread, ops.Interrupt(turn_id))

    assert host.events(thread, ItemCompleted)[-1].item.status == "failed"
    assert host.stored(thread) == host.seen(thread)


@pytest.mark.parametrize("task", [kinds.Compact(), kinds.Review(review.UncommittedChanges())])
async def test_a_replaced_turn_gets_its_ending_and_its_successor_cannot_be_steered(
    host, thread, task
):
    await host.occupy(thread)

    turn_id = await host.send(thread, task, never())

    assert host.stored(thread)[0].error == outcomes.REPLACED.error
    with pytest.raises(Refusal, match=f"cannot steer a {task.kind} turn"):
        await thread.submit(say(steer_turn=turn_id))


async def test_injected_entries_reach_the_model_and_ask_for_no_answer(host, resources, thread):
    await host.send(thread, ops.Inject((host_says("before"),)))
    await host.send(thread, "go", [gate := trio.Event(), "done"])
    await host.send(thread, ops.Inject((host_says("during"),)))
    gate.set()
    await host.finished(thread)
    assert len(resources.requests) == 1

    await host.send(await host.restart(thread), "again")

    assert texts(resources.requests[-1]) == ["before", "go", "done", "during", "again"]


async def test_a_revert_takes_turns_out_of_the_models_context(host, resources, thread):
    await host.send(thread, "kept")
    dropped = await host.send(thread, "dropped")

    await host.send(thread, ops.Revert(dropped))
    await host.send(thread, "next", never())

    assert texts(resources.requests[-1]) == ["kept", "ok", "next"]
    with pytest.raises(Refusal, match="interrupt it first"):
        await thread.submit(ops.Revert(thread.turn.id))


async def test_a_turn_counts_its_own_tokens_and_says_what_it_waits_for(host, thread):
    await host.send(thread, "one", [30, "a"])
    await host.send(thread, "two", [50, gate := trio.Event(), "b"])
    assert [(wait.kind, wait.subject) for wait in thread.turn.waits.current()] == [("model", "m")]
    await trio.sleep(3)
    gate.set()
    await host.finished(thread)

    ending = host.events(thread, TurnEnded)[-1]
    assert (ending.tokens.total_tokens, ending.usage.total.total_tokens) == (50, 80)
    assert [span.duration_ms for span in ending.timeline if span.kind == "model"] == [3000]
