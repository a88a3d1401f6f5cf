import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import say
from treadle_core.values.errors import Refusal, StoreFailure

ONCE = say("once", client_id="key")


@pytest.mark.parametrize("ephemeral", [False, True])
async def test_input_sent_again_gets_the_first_result(host, ephemeral):
    thread = await host.new_thread(ephemeral=ephemeral)
    results = [host.attempt(thread.submit, ONCE) for _ in range(2)]
    await wait_all_tasks_blocked()

    [turn] = host.seen(thread)
    assert results == [[turn.id], [turn.id]]
    assert [item.text for item in turn.items] == ["once", "ok"]


@pytest.mark.parametrize("crash", [False, True])
async def test_unread_input_sent_again_after_a_restart_is_not_taken_twice(host, thread, crash):
    turn_id = await host.occupy(thread)
    await host.send(thread, ONCE)

    assert await host.send(await host.restart(thread, crash=crash), ONCE) == turn_id
    assert host.disk[thread.id].texts().count("once") == 1


async def test_the_same_id_with_other_text_is_a_conflict(host, thread):
    turn_id = await host.send(thread, ONCE)

    with pytest.raises(Refusal) as refusal:
        await thread.submit(say("other", client_id="key"))

    assert refusal.value.data == {"reason": "clientMessageConflict", "turnId": turn_id}


async def test_refused_input_sent_again_is_new_although_it_reached_the_disk_late(
    host, resources, thread
):
    async def stall():
        host.stall_disk()

    resources.before_reading = stall
    with pytest.raises(StoreFailure):
        await thread.submit(ONCE)
    resources.before_reading = trio.lowlevel.checkpoint
    host.release_disk()

    turn_id = await host.send(thread, ONCE)

    assert [(turn.id, turn.status) for turn in host.stored(thread)] == [(turn_id, "completed")]
