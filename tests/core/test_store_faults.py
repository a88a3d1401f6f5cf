import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import mail, say
from core.fakes.resources import call, never, texts
from core.fakes.store import UNSTORABLE
from treadle_core.state.inbox import INBOX_SLOTS
from treadle_core.tasks.kinds import Compact
from treadle_core.threads import ops
from treadle_core.values.entries import host_says
from treadle_core.values.errors import RecordRejected, ShuttingDown, StoreFailure
from treadle_core.values.records import TurnEnded
from treadle_core.values.settings_patch import SettingsPatch


@pytest.fixture(params=["full", "stalled"])
def break_disk(request, host):
    def fill():
        host.disk_is_full = True

    return fill if request.param == "full" else host.stall_disk


async def test_input_is_not_acknowledged_before_it_is_on_disk(host, thread):
    host.stall_disk()
    result = host.attempt(thread.submit, say())
    await trio.sleep(3)
    assert (result, host.events(thread)) == ([], [])

    await host.mend_disk()

    assert [(await host.finished(thread)).id] == result


@pytest.mark.parametrize("running", [False, True], ids=["idle", "running"])
@pytest.mark.parametrize(
    "op",
    [
        say("refused"),
        say("refused", patch=SettingsPatch(model="refused")),
        ops.Inject((host_says("refused"),)),
        ops.ChangeSettings(SettingsPatch(model="refused")),
    ],
)
async def test_what_was_refused_is_never_stored(host, resources, thread, break_disk, op, running):
    await host.send(thread, "first", [gate := trio.Event(), "done"] if running else "done")
    break_disk()

    with pytest.raises(StoreFailure):
        await thread.submit(op)
    await host.mend_disk()
    if running:
        gate.set()
        await host.finished(thread)
    thread = await host.restart(thread)
    await host.send(thread, "next")

    assert texts(resources.requests[-1]) == ["first", "done", "next"]
    assert host.stored(thread) == host.seen(thread)
    assert thread.settings.model == "m"


async def test_nothing_piles_up_for_a_store_that_is_known_to_fail(host, thread):
    host.disk_is_full = True
    backlog = set()
    for _ in range(5):
        with pytest.raises(StoreFailure):
            await thread.submit(say())
        backlog.add(host.store.queued)

    assert len(backlog) == 1


@pytest.mark.parametrize("last", ["answer", call("act")], ids=["answer", "call"])
async def test_a_full_disk_fails_a_turn_within_ten_seconds_and_it_is_stored_later(
    host, resources, thread, last
):
    ran = []

    @resources.tool
    async def act(call, turn):
        ran.append(call)

    await host.send(thread, "go", [gate := trio.Event(), last])
    host.disk_is_full = True
    gate.set()

    turn = await host.finished(thread)
    assert trio.current_time() <= 10
    assert (turn.status, ran) == ("failed", [])
    assert "could not be saved" in turn.error.message

    await host.mend_disk()
    assert host.stored(thread) == [turn]
    await host.send(thread)
    assert host.stored(thread)[-1].status == "completed"


@pytest.mark.parametrize("last", ["answer", call("any")], ids=["answer", "call"])
async def test_a_turn_waits_for_a_slow_store_and_says_so(host, thread, last):
    await host.send(thread, "go", [gate := trio.Event(), last])
    host.stall_disk()
    gate.set()
    await trio.sleep(3600)
    assert [wait.kind for wait in thread.turn.waits.current()] == ["store"]
    with pytest.raises(StoreFailure):
        await thread.submit(say("meanwhile"))

    await host.mend_disk()

    assert (await host.finished(thread)).status == "completed"
    assert host.stored(thread) == host.seen(thread)


async def test_an_interrupt_ends_a_turns_wait_for_its_ending_to_be_saved(host, thread):
    turn_id = await host.send(thread, "go", [gate := trio.Event(), "answer"])
    host.stall_disk()
    gate.set()
    await trio.sleep(60)

    await thread.submit(ops.Interrupt(turn_id))

    assert "could not be saved" in (await host.finished(thread)).error.message


async def test_mail_waits_for_a_slow_store_to_start_its_turn(host, resources, thread):
    host.stall_disk()
    thread.submissions.post(mail("task"), trigger=True)
    await trio.sleep(10)
    backlog = host.store.queued
    await trio.sleep(3600)
    assert (host.store.queued, thread.working.value) == (backlog, True)

    await host.mend_disk()

    assert (await host.finished(thread)).status == "completed"
    assert [texts(request) for request in resources.requests] == [["task"]]


async def test_a_broken_store_does_not_hold_up_a_stop(host, thread, break_disk):
    await host.occupy(thread)
    break_disk()

    await host.stop()
    await wait_all_tasks_blocked()

    assert trio.current_time() <= 10
    assert len(host.events(thread, TurnEnded)) == 1


async def test_a_turn_waits_for_a_locked_store(host, thread):
    await host.send(thread, "go", [gate := trio.Event(), call("any")])
    host.store_is_locked = True
    gate.set()
    await trio.sleep(60)

    await host.mend_disk()

    assert (await host.finished(thread)).status == "completed"


async def test_a_refused_compaction_does_not_fail_a_turn_that_waits_to_be_saved(host, thread):
    await host.send(thread, "go", [gate := trio.Event(), "answer"])
    host.stall_disk()
    gate.set()
    await trio.sleep(10)
    with pytest.raises(StoreFailure):
        await thread.submit(Compact())
    await trio.sleep(60)

    await host.mend_disk()

    assert (await host.finished(thread)).status == "completed"


async def test_a_turn_waits_for_a_locked_store_to_load_its_sub_agent(host, resources, thread):
    agents = host.agents_of(thread)
    await host.finished(child := await agents.spawn(mail("task"), thread.settings))
    await agents.close(child.id)
    await host.occupy(thread)
    host.store_is_locked = True
    sent = host.attempt(agents.send, child.id, mail("more"))
    await trio.sleep(60)
    assert "store" in [wait.kind for wait in thread.turn.waits.current()]

    await host.mend_disk()
    await trio.sleep(1)

    assert (sent, texts(resources.requests[-1])[-1]) == ([None], "more")


async def test_a_rejected_record_fails_its_own_turn_alone_and_that_is_stored_first(host, thread):
    other, stored_when_told = await host.new_thread(), []
    await host.send(other, "go", [gate := trio.Event(), "fine"])
    await host.send(thread, "go", [gate, UNSTORABLE])
    thread.turn.when_stored.append(lambda: stored_when_told.append(host.stored(thread)[0].status))

    gate.set()

    assert "rejected" in (await host.finished(thread)).error.message
    assert stored_when_told == ["failed"]
    assert (await host.finished(other)).status == "completed"
    await host.send(thread)
    assert host.stored(thread)[-1].status == "completed"


async def test_input_that_cannot_be_stored_is_refused_and_the_running_turn_goes_on(host, thread):
    await host.send(thread, "go", [gate := trio.Event(), "done"])

    with pytest.raises(RecordRejected):
        await thread.submit(say(UNSTORABLE))
    gate.set()

    assert (await host.finished(thread)).status == "completed"


async def test_a_childs_answer_that_cannot_be_stored_does_not_fail_its_parent(
    host, resources, thread
):
    await host.send(thread, "go", [gate := trio.Event(), call("any")], UNSTORABLE)
    child = await host.agents_of(thread).spawn(mail("task"), thread.settings)
    assert (await host.finished(child)).status == "failed"

    gate.set()

    assert (await host.finished(thread)).status == "completed"
    assert 'status="failed"' in texts(resources.requests[-1])[-1]


async def test_input_that_waited_for_the_store_starts_no_turn_once_a_drain_has_begun(host, thread):
    host.disk_is_full = True
    with pytest.raises(StoreFailure):
        await thread.submit(say())
    host.stall_disk()
    result = host.attempt(thread.submit, say())
    await wait_all_tasks_blocked()

    await host.manager.drain()
    await host.mend_disk()
    await wait_all_tasks_blocked()

    assert [type(each) for each in result] == [ShuttingDown]


async def test_postponed_input_is_not_overtaken_while_the_store_is_slow(host, resources, thread):
    await host.send(thread, "go", [gate := trio.Event(), "answer"], never())
    for _ in range(INBOX_SLOTS):
        await host.send(thread)
    host.stall_disk()
    thread.submissions.post(mail("unsaved"), trigger=False)
    for op in (say("first"), say("second", client_id="is looked up once all is saved")):
        host.attempt(thread.submit, op)
        await wait_all_tasks_blocked()
    gate.set()
    await wait_all_tasks_blocked()

    await host.mend_disk()
    await wait_all_tasks_blocked()

    assert [given.item.text for given in thread.turn.inbox.take()] == ["first", "second"]
