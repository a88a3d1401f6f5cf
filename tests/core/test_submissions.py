import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import say
from core.fakes.resources import answer, never, texts
from treadle_core.ports import Fragment
from treadle_core.state.inbox import INBOX_SLOTS
from treadle_core.tasks.kinds import Compact, Review
from treadle_core.threads import ops
from treadle_core.threads.submissions import MAX_POSTPONED, SUBMISSION_SLOTS
from treadle_core.values.errors import ModelError, Refusal, RetryableRefusal
from treadle_core.values.events import Delta
from treadle_core.values.items import AgentStatus
from treadle_core.values.records import TurnEnded, TurnStarted
from treadle_core.values.review import UncommittedChanges
from treadle_core.values.settings_patch import SettingsPatch
from treadle_core.watch import Watch


async def flood(host, thread):
    """Stall the loop on the disk, fill the channel, and leave one more sender waiting."""
    turn_id = await host.occupy(thread)
    host.stall_disk()
    count = 1 + SUBMISSION_SLOTS + 1
    results = [host.attempt(thread.submit, say("more", steer_turn=turn_id)) for _ in range(count)]
    await wait_all_tasks_blocked()
    return turn_id, results


async def test_past_512_submissions_a_sender_waits_but_an_interrupt_does_not(host, thread):
    turn_id, results = await flood(host, thread)
    assert (thread.submissions.queued, any(results)) == (512, False)

    await host.send(thread, ops.Interrupt(turn_id))
    assert thread.turn.outcome.status == "interrupted"

    await host.mend_disk()
    await wait_all_tasks_blocked()
    assert all(results)


async def test_input_past_a_full_inbox_waits_in_order_and_holds_up_nothing(host, resources, thread):
    await host.send(thread, "first", [gate := trio.Event(), "done"])
    words, results = [str(number) for number in range(INBOX_SLOTS + 2)], []
    for word in words:
        results.append(host.attempt(thread.submit, say(word)))
        await wait_all_tasks_blocked()
    assert sum(map(len, results)) == INBOX_SLOTS

    await thread.submit(ops.ChangeSettings(SettingsPatch(model="other")))
    gate.set()
    await trio.sleep(10)

    assert [text for text in texts(resources.requests[-1]) if text in words] == words


async def test_only_so_many_ops_wait_for_a_turn(host, thread):
    await host.send(thread, Review(UncommittedChanges()), never())
    results = [host.attempt(thread.submit, say()) for _ in range(MAX_POSTPONED + 1)]
    await wait_all_tasks_blocked()

    [[refusal]] = filter(None, results)
    assert "the limit" in refusal.message

    await thread.shutdown_and_wait()
    assert all(isinstance(result, RetryableRefusal) for [result] in results)


async def test_a_compaction_goes_ahead_of_input_that_waits_for_a_review(host, thread):
    await host.send(thread, Review(UncommittedChanges()), never())
    host.attempt(thread.submit, say("meanwhile"))
    await wait_all_tasks_blocked()

    await host.send(thread, Compact())

    assert [start.kind for start in host.events(thread, TurnStarted)] == [
        "review",
        "compact",
        "regular",
    ]
    assert [turn.status for turn in host.seen(thread)] == ["interrupted", "completed", "completed"]


async def test_closing_answers_everyone_in_the_channel_and_at_its_door(host, thread):
    _, results = await flood(host, thread)

    await thread.submit(ops.Shutdown())
    host.release_disk()
    await thread.terminated.wait()

    refused = [result for [result] in results if isinstance(result, RetryableRefusal)]
    assert len(refused) >= SUBMISSION_SLOTS + 1


async def test_cancelling_the_manager_answers_everyone_in_the_channel(host, thread):
    _, results = await flood(host, thread)

    host.release_disk()
    await host.cancel()
    await wait_all_tasks_blocked()

    assert all(results)
    assert [turn.status for turn in host.seen(thread)] == ["interrupted"]
    assert host.stored(thread) == host.seen(thread)


async def test_submissions_are_served_in_order(host, resources, thread):
    await host.send(thread, "first", [gate := trio.Event(), "done"])
    for text in "abc":
        host.attempt(thread.submit, say(text))
        await wait_all_tasks_blocked()
    gate.set()
    await host.finished(thread)

    assert texts(resources.requests[-1]) == ["first", "done", "a", "b", "c"]


async def test_acceptance_comes_before_the_turns_first_event(host, thread):
    await thread.submit(say(), lambda turn_id: host.heard.append((thread.id, "accepted")))
    await wait_all_tasks_blocked()

    assert host.events(thread, str | TurnStarted)[0] == "accepted"


async def test_a_bug_in_one_submission_refuses_it_alone(host, thread):
    with pytest.raises(Refusal, match="failed unexpectedly"):
        await thread.submit(ops.ChangeSettings(None))

    assert await host.send(thread)


async def test_a_burst_of_events_is_delivered_in_order_and_not_one_per_scheduler_pass(host, thread):
    async def count_passes():
        while not host.events(thread, TurnEnded):
            passes.append(await trio.lowlevel.checkpoint())

    passes = []
    host.attempt(count_passes)
    pieces = [str(number) for number in range(2000)]

    await host.send(thread, "go", [*(Fragment("message", p) for p in pieces), answer("all")])

    assert [delta.text for delta in host.events(thread, Delta)] == pieces
    assert len(passes) < 100


async def test_an_audience_that_fails_is_logged_and_no_ending_is_invented(host, thread, logs):
    host.on_event = lambda *_: 1 / 0

    await host.occupy(thread)

    assert any(line["event"] == "event.undelivered" for line in logs)
    assert host.events(thread, TurnEnded) == []
    assert host.status(thread).type == "active"


async def test_agent_status_follows_the_events(host, thread):
    statuses = [thread.agent_status.value]
    turn_id = await host.occupy(thread)
    statuses.append(thread.agent_status.value)
    for step in [ops.Interrupt(turn_id)], ["go", "the end"], ["go", ModelError("broken")]:
        await host.send(thread, *step)
        statuses.append(thread.agent_status.value)
    await thread.shutdown_and_wait()

    assert [*statuses, thread.agent_status.value] == [
        AgentStatus(status="pendingInit"),
        AgentStatus(status="running"),
        AgentStatus(status="interrupted"),
        AgentStatus(status="completed", message="the end"),
        AgentStatus(status="errored", message="broken"),
        AgentStatus(status="shutdown"),
    ]


async def test_a_watcher_gets_the_latest_value_at_once_and_may_miss_those_between(host):
    watch = Watch(0)
    assert await watch.until(lambda _: True) == 0
    woken = host.attempt(watch.changed)
    await wait_all_tasks_blocked()

    watch.set(1)
    watch.set(2)
    await wait_all_tasks_blocked()

    assert woken == [2]
