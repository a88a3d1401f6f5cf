import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import mail, passes, say
from core.fakes.resources import call, never, texts
from treadle_core.threads import ops
from treadle_core.values import outcomes
from treadle_core.values.errors import ModelError, NotLoaded, Refusal
from treadle_core.values.events import ShutdownComplete
from treadle_core.values.items import AgentStatus
from treadle_core.values.settings import FullAccess, ReadOnly
from treadle_core.values.settings_patch import SettingsPatch


@pytest.fixture
def spawn(host, resources):
    async def spawn(parent, *responses, **limits):
        resources.script(*responses)
        child = await host.agents_of(parent, **limits).spawn(mail("task"), parent.settings)
        await wait_all_tasks_blocked()
        return child

    return spawn


async def test_a_childs_result_is_mail_that_starts_no_turn(host, resources, thread, spawn):
    child = await spawn(thread, "found it")
    assert (child.info.session_id, child.info.depth) == (thread.id, 1)
    assert host.seen(thread) == []

    await host.send(thread, "well?")

    result, _ = texts(resources.requests[-1])
    assert child.id in result
    assert "found it" in result


async def test_a_child_never_has_more_permissions_than_its_parent(host, resources):
    parent = await host.new_thread(sandbox=FullAccess())
    wanted = attrs.evolve(parent.settings, approval_policy="never", cwd="/")
    child = await host.agents_of(parent).spawn(mail("task"), wanted)
    await host.finished(child)
    assert child.first_settings == parent.settings

    await parent.submit(ops.ChangeSettings(SettingsPatch(sandbox=ReadOnly())))
    await host.send(child, say(patch=SettingsPatch(sandbox=FullAccess())))

    assert resources.settings_used[-1].sandbox == ReadOnly()


async def test_nesting_is_limited(thread, spawn):
    child = await spawn(thread, max_depth=1)

    with pytest.raises(Refusal, match="max_depth"):
        await spawn(child, max_depth=1)


async def test_the_limit_on_working_agents_is_the_trees_and_names_the_holders(host, thread, spawn):
    resting = await spawn(thread)
    child = await spawn(thread, never())
    grandchild = await spawn(child, never())

    with pytest.raises(Refusal, match=f"{child.id}.*{grandchild.id}"):
        await spawn(thread, max_working=2)
    with pytest.raises(Refusal, match="max_threads"):
        await host.agents_of(thread, max_working=2).send(resting.id, mail("more"))


async def test_spawns_at_the_same_time_do_not_pass_the_limit(host, resources, thread):
    resources.script(never(), never(), never())
    for name in "abc":
        host.attempt(host.agents_of(thread, max_working=1).spawn, mail(name), thread.settings)
    await wait_all_tasks_blocked()

    assert len(thread.children) == 1


async def test_a_wait_after_sending_is_for_the_new_answer(host, resources, thread, spawn):
    child = await spawn(thread, "old", "new")

    await host.agents_of(thread).send(child.id, mail("again"))

    assert (await host.agents_of(thread).wait([child.id]))[child.id].message == "new"


async def test_sending_may_interrupt(host, thread, spawn):
    child = await spawn(thread, never())

    await host.agents_of(thread).send(child.id, mail("instead"), interrupt=True)
    await host.finished(child)

    assert [turn.status for turn in host.seen(child)] == ["interrupted", "completed"]


@pytest.mark.parametrize("fate", ["errored", "interrupted", "closed"])
async def test_no_parent_waits_for_a_child_that_will_not_answer(host, thread, spawn, fate):
    other = await spawn(thread, never())
    child = await spawn(thread, [gate := trio.Event(), ModelError("broken")])
    waited = host.attempt(host.agents_of(thread).wait, [other.id, child.id])
    await wait_all_tasks_blocked()

    if fate == "errored":
        gate.set()
    else:
        await child.submit(ops.Shutdown() if fate == "closed" else ops.Interrupt(child.turn.id))
    await wait_all_tasks_blocked()

    assert list(waited[0]) == [child.id]
    assert waited[0][child.id].status == ("errored" if fate == "errored" else "interrupted")


async def test_mail_that_cannot_start_a_turn_is_not_answered_with_the_old_result(
    host, thread, spawn
):
    child, agents = await spawn(thread, "old", "new"), host.agents_of(thread)
    host.disk_is_full = True

    await agents.send(child.id, mail("again"))
    assert "could not be saved" in (await agents.wait([child.id]))[child.id].message

    await host.mend_disk()
    await agents.send(child.id, mail("once more"))
    assert (await agents.wait([child.id]))[child.id].message == "new"


async def test_a_thread_reaches_only_its_own_children(host, thread, spawn):
    child = await spawn(thread)
    upwards = host.agents_of(child)

    assert await upwards.wait([thread.id]) == {thread.id: AgentStatus(status="notFound")}
    for attempt in upwards.close, upwards.resume:
        with pytest.raises(Refusal, match="not the id of an agent that you spawned"):
            await attempt(thread.id)


async def test_a_closed_child_can_be_resumed_with_its_context(host, resources, thread, spawn):
    child, agents = await spawn(thread, "first"), host.agents_of(thread)
    assert (await agents.close(child.id)).status == "completed"
    assert (await agents.status(child.id)).status == "shutdown"

    await agents.send(child.id, mail("more"))
    await agents.wait([child.id])

    assert texts(resources.requests[-1]) == ["task", "first", "more"]


async def test_an_interrupt_stops_the_whole_tree_and_leaves_it_loaded(host, thread, spawn):
    turn_id = await host.occupy(thread)
    child = await spawn(thread, never())
    grandchild = await spawn(child, never())

    await host.send(thread, ops.Interrupt(turn_id))

    for agent in child, grandchild:
        assert host.seen(agent)[0].error == outcomes.PARENT_INTERRUPTED.error
        assert not agent.closing


@pytest.mark.parametrize("delay", range(6))
@pytest.mark.parametrize("ending", ["interrupt", "close"])
async def test_a_spawn_that_races_its_parents_end_leaves_nothing_at_work(
    host, resources, ending, delay
):
    spawning = trio.lowlevel.ParkingLot()

    @resources.tool
    async def delegate(call, turn):
        await spawning.park()
        await host.agents_of(parent).spawn(mail("task"), turn.settings)
        await trio.sleep_forever()

    for _ in range(8):  # the scheduler's order within a pass is random
        parent = await host.new_thread()
        resources.responses.clear()
        turn_id = await host.send(parent, "go", call("delegate"), never())
        spawning.unpark()
        await passes(delay)
        await host.send(parent, ops.Shutdown() if ending == "close" else ops.Interrupt(turn_id))

    assert not any(thread.working.value for thread in host.manager.threads)
    assert ending == "interrupt" or not host.manager.threads


async def test_closing_a_parent_closes_its_descendants_first(host, thread, spawn):
    child = await spawn(thread, never())
    grandchild = await spawn(child, never())

    await thread.shutdown_and_wait()

    closed = [thread_id for thread_id, event in host.heard if event == ShutdownComplete()]
    assert closed == [grandchild.id, child.id, thread.id]


async def test_a_closing_parent_is_not_loaded_again_by_its_own_request(host, thread, spawn):
    child = await spawn(thread)
    await host.agents_of(thread).close(child.id)
    await thread.submit(ops.Shutdown())

    with pytest.raises(NotLoaded):
        await host.agents_of(thread).resume(child.id)

    await thread.terminated.wait()
    assert not host.manager.threads


async def test_loading_a_child_loads_its_parent_even_with_no_unload_delay(
    host, resources, thread, spawn
):
    child = await spawn(thread)
    await thread.shutdown_and_wait()
    host.configure(unload_delay_seconds=0)
    resources.before_opening = lambda: trio.sleep(5)

    child = await host.manager.load(child.id)

    assert child.parent is host.manager.peek(thread.id)


async def test_a_working_or_watched_descendant_keeps_its_ancestors_loaded(host, thread, spawn):
    grandchild = await spawn(await spawn(thread), [gate := trio.Event(), "done"])
    await trio.sleep(5000)
    grandchild.note_subscribers(1)
    gate.set()
    await trio.sleep(5000)
    assert not thread.closing

    grandchild.note_subscribers(0)
    await thread.terminated.wait()

    assert not host.manager.threads


async def test_a_drain_lets_a_tree_finish_its_work(host, resources, thread):
    @resources.tool
    async def delegate(call, turn):
        await trio.sleep(1)
        child = await host.agents_of(thread).spawn(mail("task"), turn.settings)
        return (await host.agents_of(thread).wait([child.id]))[child.id].message

    await host.send(thread, "go", call("delegate"), "found it")

    await host.manager.drain()

    assert "found it" in texts(resources.requests[-1])
    assert (await host.finished(thread)).status == "completed"
