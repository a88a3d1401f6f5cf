import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import mail, say
from core.fakes.resources import call, texts
from treadle_core.state.mailbox import MAILBOX_SLOTS
from treadle_core.tasks.kinds import Compact, UserShell
from treadle_core.threads import ops
from treadle_core.values import outcomes
from treadle_core.values.errors import Refusal
from treadle_core.values.records import InputQueued, TurnStarted

TASK = InputQueued(turn_id=None, input=mail("task"))


async def post(thread, text, *, trigger):
    thread.submissions.post(mail(text), trigger=trigger)
    await wait_all_tasks_blocked()


@pytest.mark.parametrize("restart", [False, True])
async def test_queue_only_mail_waits_for_the_next_turn(host, resources, thread, restart):
    await post(thread, "news", trigger=False)
    assert host.seen(thread) == []

    await host.send(await host.restart(thread) if restart else thread, "go")

    assert texts(resources.requests[0]) == ["news", "go"]


async def test_trigger_mail_starts_a_turn(host, resources, thread):
    await post(thread, "task", trigger=True)

    assert [texts(request) for request in resources.requests] == [["task"]]


async def test_mail_before_the_answer_joins_the_next_request(host, resources, thread):
    await host.send(thread, "go", [gate := trio.Event(), call("any")])
    await post(thread, "task", trigger=True)
    gate.set()
    await host.finished(thread)

    assert texts(resources.requests[1])[-1] == "task"
    assert len(host.seen(thread)) == 1


async def test_mail_after_the_answer_waits_until_a_tool_call_reopens_the_turn(
    host, resources, thread
):
    await host.send(thread, "go", [gate := trio.Event(), "answer"], call("any"))
    await host.send(thread, "steering")
    await post(thread, "late", trigger=False)
    gate.set()
    await host.finished(thread)

    assert ["late" in texts(request) for request in resources.requests] == [False, False, True]


async def test_trigger_mail_that_a_turn_did_not_read_starts_the_next(host, resources, thread):
    await host.send(thread, "go", [gate := trio.Event(), "answer"])
    await post(thread, "late", trigger=True)
    gate.set()
    await host.finished(thread)

    assert len(host.seen(thread)) == 2
    assert texts(resources.requests[1]) == ["go", "answer", "late"]


@pytest.mark.parametrize("task", [UserShell("ls"), Compact()])
async def test_a_turn_that_would_not_answer_mail_leaves_it(host, resources, thread, task):
    thread.state.mailbox.put(TASK, trigger=True)  # as if the task had overtaken it

    await host.send(thread, task)

    assert any(texts(request)[-1] == "task" for request in resources.requests)


async def test_a_turn_stopped_as_it_wakes_leaves_the_next_turns_mail(host, resources, thread):
    resources.in_shell = (gate := trio.Event()).wait
    await host.send(thread, UserShell("ls"))
    await host.send(thread, "steering")

    gate.set()
    thread.halt(outcomes.PARENT_INTERRUPTED)
    await post(thread, "instead", trigger=True)

    assert [turn.status for turn in host.seen(thread)] == ["interrupted", "completed"]


async def test_starting_if_idle_is_refused_while_trigger_mail_is_pending(host, thread):
    await host.occupy(thread)
    thread = await host.restart(thread)
    thread.state.mailbox.put(TASK, trigger=True)
    thread.submissions.slot.refresh()

    with pytest.raises(Refusal, match="mail that is about to start"):
        await thread.submit(ops.Continue())
    assert thread.turn is None
    await thread.submit(ops.Wake())
    await host.finished(thread)

    assert [start.parent_turn_id for start in host.events(thread, TurnStarted)] == [None, None]


async def test_an_interrupt_keeps_trigger_mail_but_starts_nothing_for_it(host, resources, thread):
    turn_id = await host.occupy(thread)
    await post(thread, "task", trigger=True)

    await host.send(thread, ops.Interrupt(turn_id))
    assert len(host.seen(thread)) == 1

    await host.send(thread, "go")
    assert texts(resources.requests[-1])[-2:] == ["task", "go"]


async def test_mail_disarmed_while_the_store_recovers_starts_nothing(host, thread):
    host.disk_is_full = True
    await post(thread, "news", trigger=False)
    await trio.sleep(1.5)
    host.stall_disk()
    await post(thread, "task", trigger=True)

    thread.halt(outcomes.PARENT_INTERRUPTED)
    await host.mend_disk()
    await wait_all_tasks_blocked()

    assert host.seen(thread) == []


async def test_mail_taken_by_a_refused_start_is_put_back_in_order(host, resources, thread):
    await post(thread, "first", trigger=False)
    host.stall_disk()
    host.attempt(thread.submit, say("refused"))
    await trio.sleep(1)
    await post(thread, "second", trigger=False)
    await trio.sleep(10)
    await host.mend_disk()

    await host.send(thread, "go")

    assert texts(resources.requests[0]) == ["first", "second", "go"]


async def test_a_full_mailbox_refuses_more(thread):
    for number in range(MAILBOX_SLOTS):
        thread.submissions.post(mail(str(number)), trigger=False)

    with pytest.raises(Refusal, match="limit"):
        thread.submissions.post(mail("more"), trigger=False)
