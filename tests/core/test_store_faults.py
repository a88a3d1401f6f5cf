import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import say, setting
from core.fakes.resources import call, texts
from treadle_core.threads import ops
from treadle_core.values.entries import host_says
from treadle_core.values.errors import StoreFailure
from treadle_core.values.records import TurnEnded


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
        say("refused", adjust=setting(model="refused")),
        ops.Inject((host_says("refused"),)),
        ops.ChangeSettings(setting(model="refused")),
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
async def test_a_turn_that_cannot_be_saved_fails_within_ten_seconds_and_is_stored_later(
    host, resources, thread, break_disk, last
):
    ran = []

    @resources.tool
    async def act(call, turn):
        ran.append(call)

    await host.send(thread, "go", [gate := trio.Event(), last])
    break_disk()
    gate.set()

    turn = await host.finished(thread)
    assert trio.current_time() <= 10
    assert (turn.status, ran) == ("failed", [])
    assert "could not be saved" in turn.error.message

    await host.mend_disk()
    assert host.stored(thread) == [turn]
    await host.send(thread)
    assert host.stored(thread)[-1].status == "completed"


async def test_a_broken_store_does_not_hold_up_a_stop(host, thread, break_disk):
    await host.occupy(thread)
    break_disk()

    await host.stop()
    await wait_all_tasks_blocked()

    assert trio.current_time() <= 10
    assert len(host.events(thread, TurnEnded)) == 1
