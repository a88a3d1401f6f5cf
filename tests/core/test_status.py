import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from treadle_core.threads.status import (
    IDLE,
    NOT_LOADED,
    SYSTEM_ERROR,
    Active,
    Facts,
    StatusTracker,
    project,
)

APPROVAL, USER_INPUT = "waitingOnApproval", "waitingOnUserInput"


@pytest.fixture
def told():
    return []


@pytest.fixture
async def tracker(nursery, told, logs):
    tracker = StatusTracker(nursery, lambda _, status: told.append(status), lambda: 0)
    tracker.register("t", silently=True)
    return tracker


@pytest.mark.parametrize(
    ("facts", "status"),
    [
        (Facts(running=True, pending_approvals=1, system_error=True), NOT_LOADED),
        (Facts(loaded=True, running=True, system_error=True), Active()),
        (Facts(loaded=True, pending_user_inputs=1, system_error=True), Active((USER_INPUT,))),
        (
            Facts(loaded=True, pending_user_inputs=1, pending_approvals=2),
            Active((APPROVAL, USER_INPUT)),
        ),
        (Facts(loaded=True, system_error=True), SYSTEM_ERROR),
        (Facts(loaded=True), IDLE),
    ],
)
def test_status_is_a_function_of_five_facts(facts, status):
    assert project(facts) == status


async def test_a_sequence_of_guards_turns_and_an_error(tracker, told):
    def row():
        facts = tracker.tracked("t").facts
        known = facts.running, facts.pending_approvals, facts.system_error
        return *known, tracker.status("t"), tracker.running_count.value

    waiting = Active((APPROVAL,))
    assert row() == (False, 0, False, IDLE, 0)
    first, _ = tracker.guard("t", APPROVAL, "1"), tracker.guard("t", APPROVAL, "2")
    assert row() == (False, 2, False, waiting, 0)
    tracker.turn_started("t")
    assert row() == (True, 2, False, waiting, 1)
    first.release()
    assert row() == (True, 2, False, waiting, 1)
    await wait_all_tasks_blocked()
    assert row() == (True, 1, False, waiting, 1)
    tracker.errored("t", "broken")
    assert row() == (False, 0, True, SYSTEM_ERROR, 0)
    tracker.turn_ended("t")
    assert row() == (False, 0, True, SYSTEM_ERROR, 0)
    tracker.turn_started("t")
    assert row() == (True, 0, False, Active(), 1)

    assert told == [waiting, SYSTEM_ERROR, Active()]


async def test_shutting_down_and_registering_again_keep_the_error(tracker):
    tracker.errored("t", "broken")
    tracker.guard("t", APPROVAL, "1")

    tracker.shut_down("t")
    assert tracker.tracked("t").facts == Facts(system_error=True)
    tracker.register("t", silently=False)
    assert tracker.status("t") == SYSTEM_ERROR


async def test_a_release_lowers_only_its_own_count_and_only_once(tracker):
    guard = tracker.guard("t", APPROVAL, "1")
    tracker.guard("t", APPROVAL, "2")
    tracker.guard("t", USER_INPUT, "3")

    guard.release()
    guard.release()
    await wait_all_tasks_blocked()

    facts = tracker.tracked("t").facts
    assert (facts.pending_approvals, facts.pending_user_inputs) == (1, 1)


async def test_a_late_release_does_not_touch_a_later_turns_question(tracker):
    tracker.guard("t", APPROVAL, "old").release()
    tracker.turn_ended("t")
    tracker.turn_started("t")
    tracker.guard("t", APPROVAL, "new")

    await wait_all_tasks_blocked()

    assert tracker.status("t") == Active((APPROVAL,))


async def test_a_late_release_does_not_bring_an_unloaded_thread_back(tracker):
    tracker.guard("t", APPROVAL, "1").release()
    tracker.remove("t")

    await wait_all_tasks_blocked()

    assert tracker.tracked("t") is None


async def test_a_release_runs_even_in_a_cancelled_nursery(logs):
    async with trio.open_nursery() as nursery:
        tracker = StatusTracker(nursery, lambda *_: None, lambda: 0)
        guard = tracker.guard("t", APPROVAL, "1")
        nursery.cancel_scope.cancel()
        guard.release()

    assert tracker.status("t") == IDLE
    releases = [line["event"] for line in logs if line.get("request_id") == "1"]
    assert releases == ["guard.release_scheduled", "guard.released"]


async def test_watchers_know_before_clients_are_told(nursery, logs):
    known = []
    tracker = StatusTracker(nursery, lambda *_: known.append(watch.value), lambda: 0)

    with tracker.watch("t") as watch:
        tracker.turn_started("t")

    assert known == [Active()]


async def test_a_watch_may_precede_its_thread_and_goes_with_its_last_reader(tracker, told):
    with tracker.watch("new") as watch:
        with tracker.watch("new") as same:
            assert (same, same.value) == (watch, NOT_LOADED)
        tracker.register("new", silently=True)
        assert (watch.value, told) == (IDLE, [])

    assert tracker.watch_count == 0


async def test_watches_do_not_wake_for_an_equal_value(tracker, nursery):
    woken = []

    async def note(watch):
        woken.append(await watch.changed())

    tracker.turn_started("t")
    with tracker.watch("t") as watch:
        nursery.start_soon(note, watch)
        nursery.start_soon(note, tracker.running_count)
        await wait_all_tasks_blocked()
        tracker.turn_started("t")
        await wait_all_tasks_blocked()

    assert woken == []


@pytest.mark.parametrize("knew", [False, True])
async def test_a_removal_is_told_once(tracker, told, knew):
    with tracker.watch("t") as watch:
        if knew:
            tracker.shut_down("t")
            assert tracker.tracked("t").status == NOT_LOADED
        tracker.remove("t")

    assert (watch.value, told, tracker.tracked("t")) == (NOT_LOADED, [NOT_LOADED], None)


async def test_the_running_count_counts_running_threads_only(tracker):
    for thread_id in "abc":
        tracker.turn_started(thread_id)
    tracker.guard("t", APPROVAL, "1")
    tracker.remove("a")

    assert tracker.running_count.value == 2
