"""Goals and the queue: what keeps them going with nobody there, and what stops them."""

import pytest
import trio

from core.fakes.host import mail
from core.fakes.resources import call, never, texts
from treadle_core.tasks.retries import OUTAGE_SECONDS
from treadle_core.threads import ops
from treadle_core.values.agenda import Enqueue, SetGoal
from treadle_core.values.entries import user_says
from treadle_core.values.errors import ModelError, Refusal, StoreFailure
from treadle_core.values.events import Errored
from treadle_core.values.items import TextInput, Tokens, UserMessage
from treadle_core.values.limits import Limits
from treadle_core.values.records import Input

OVERLOADED = ModelError("overloaded", "serverOverloaded", retry="request")


def aim(**options):
    return ops.EditAgenda(SetGoal(objective="aim", **options))


def queue(text):
    item = UserMessage(id=text, content=(TextInput(text=text),))
    return ops.EditAgenda(Enqueue(Input(id=text, entries=(user_says(text),), item=item)))


def goal_of(host, thread):
    return host.disk[thread.id].agenda.goal


def prompts(host, thread):
    return [item.text for _, item in host.disk[thread.id].messages()]


@pytest.fixture
def done(resources):
    @resources.tool
    async def finish(call, turn):
        turn.state.agenda.end_goal("complete", None, turn.id)
        return "noted"

    return call("finish")


async def test_a_goal_keeps_its_thread_loaded_with_no_client(host, done):
    host.configure(unload_delay_seconds=0)
    thread = await host.new_thread()

    await host.send(thread, aim(), *"abcdef", done)
    await thread.terminated.wait()

    assert (len(host.stored(thread)), goal_of(host, thread).status) == (7, "complete")


async def test_limits_bound_the_whole_goal_across_turns_and_a_crash(host, resources, thread):
    await host.send(thread, aim(limits=Limits(turn_steps=5)), "a", "b", "c", never())
    thread = await host.restart(thread, crash=True)

    await host.send(thread, ops.Continue(), *"defgh")

    assert len(host.disk[thread.id].ledger) == 5
    goal = goal_of(host, thread)
    assert goal.status == "budgetLimited" and "turn_steps" in goal.reason


async def test_a_goal_that_met_a_limit_starts_afresh_when_set_going_again(host, resources, thread):
    await host.send(thread, aim(limits=Limits(turn_steps=2)), *"abcd")
    await host.send(thread, aim(status="active"))

    assert (len(resources.requests), goal_of(host, thread).status) == (4, "budgetLimited")


@pytest.mark.parametrize("with_calls", [True, False])
async def test_the_loop_guard_spans_a_goals_turns(host, resources, thread, with_calls):
    resources.fingerprint = lambda call, result: call.name
    turns = [[call("any", f"c{n}"), f"try {n}"] if with_calls else ["same"] for n in range(30)]

    await host.send(thread, aim(), *(response for turn in turns for response in turn))

    goal = goal_of(host, thread)
    assert goal.status == "blocked" and "loop guard" in goal.reason
    assert len(host.stored(thread)) == 8
    assert sum("<loop_warning>" in text for text in texts(resources.requests[-1])) == 1


async def test_an_outage_is_waited_out_in_plain_view_and_uses_no_steps(host, thread, done):
    await host.send(thread, aim(limits=Limits(turn_steps=5)), *[OVERLOADED] * 30, done)
    await trio.sleep(600)
    assert [wait.kind for wait in thread.turn.waits.current()] == ["retry"]
    assert "minutes more" in host.events(thread, Errored)[-1].error.message

    await host.finished(thread)

    assert goal_of(host, thread).status == "complete"


async def test_an_outage_that_lasts_too_long_blocks_the_goal(host, thread):
    began = trio.current_time()
    await host.send(thread, aim(), *[OVERLOADED] * 200)
    await host.finished(thread)

    assert goal_of(host, thread).status == "blocked"
    assert OUTAGE_SECONDS <= trio.current_time() - began < OUTAGE_SECONDS + 400


@pytest.mark.parametrize(
    ("failure", "retries"), [(OVERLOADED, 0), (ModelError("bad request", retry="request"), 2)]
)
async def test_neither_a_refusal_nor_a_provider_without_retries_is_waited_for(
    host, resources, thread, failure, retries
):
    resources.max_retries = {"request": retries, "stream": retries}
    await host.send(thread, aim(), *[failure] * 9)
    await host.finished(thread)

    assert (goal_of(host, thread).status, len(resources.requests)) == ("blocked", retries + 1)


async def test_a_turn_that_a_client_started_does_not_wait_out_an_outage(host, thread):
    await host.send(thread, "go", *[OVERLOADED] * 9)

    assert (await host.finished(thread)).status == "failed"


@pytest.mark.parametrize("work", [aim(), queue("task")])
async def test_work_that_gets_on_is_taken_up_however_often(host, thread, done, work):
    await host.send(thread, work, never())
    for life in range(8):
        thread = await host.restart(thread, crash=True)
        await host.send(thread, ops.Continue(), call("any", f"c{life}"), never())

    assert thread.turn is not None and len(host.stored(thread)) == 9


async def test_a_goal_that_never_gets_on_is_blocked(host, thread):
    await host.send(thread, aim(), never())
    for _ in range(3):
        thread = await host.restart(thread, crash=True)
        await host.send(thread, ops.Continue(), never())
    thread = await host.restart(thread, crash=True)

    with pytest.raises(Refusal, match="the limit"):
        await host.send(thread, ops.Continue())
    await host.store.flush()

    assert goal_of(host, thread).status == "blocked"
    assert not host.disk[thread.id].agenda.continues


async def test_a_drain_starts_no_more_turns_and_the_next_daemon_does(host, resources, thread, done):
    await host.send(thread, aim(), [answering := trio.Event(), "first"])
    await host.send(thread, queue("task"))
    drained = host.attempt(host.manager.drain)
    await trio.sleep(1)
    answering.set()
    await trio.sleep(1)
    assert drained and len(host.stored(thread)) == 1

    thread = await host.restart(thread)
    await host.send(thread, ops.Continue(), "did the task", done)

    assert (prompts(host, thread), goal_of(host, thread).status) == (["task"], "complete")


async def test_a_resume_takes_up_the_cut_off_entry_before_the_next(host, resources, thread):
    await host.send(thread, queue("a"), never())
    await host.send(thread, queue("b"))
    thread = await host.restart(thread, crash=True)

    await host.send(thread, ops.Resume())

    statuses = [turn.status for turn in host.stored(thread)]
    assert (statuses, prompts(host, thread)) == (["interrupted", *["completed"] * 2], ["a", "b"])


async def test_an_interrupted_agenda_does_not_go_on_after_a_restart(host, thread):
    await host.send(thread, aim(), never())
    await host.send(thread, queue("task"))
    await host.send(thread, ops.Interrupt(thread.turn.id))
    thread = await host.restart(thread, crash=True)

    with pytest.raises(Refusal, match="no unfinished work"):
        await host.send(thread, ops.Continue())


async def test_an_edit_that_cannot_be_saved_is_undone(host, resources, thread):
    host.disk_is_full = True
    for edit in (aim(), queue("task")):
        with pytest.raises(StoreFailure):
            await host.send(thread, edit)
    await host.mend_disk()

    assert not (goal_of(host, thread) or host.disk[thread.id].agenda.queue or resources.requests)


async def test_a_sub_agents_tokens_count_towards_its_roots_goal(host, resources, thread, done):
    @resources.tool
    async def delegate(call, turn):
        agents = host.agents_of(thread)
        await agents.wait([(await agents.spawn(mail("task"), turn.settings)).id])
        return "back"

    nothing, much = Tokens(total_tokens=1), Tokens(output_tokens=500, total_tokens=500)
    await host.send(thread, aim(), [call("delegate"), nothing], ["child", much], [done, nothing])

    assert goal_of(host, thread).tokens_used == 500


async def test_a_goal_rests_in_plan_mode(host, resources):
    thread = await host.new_thread(mode="plan")

    await host.send(thread, aim())

    assert not resources.requests and not thread.working.value
