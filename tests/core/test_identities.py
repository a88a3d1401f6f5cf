import attrs
import pytest
import structlog
from trio.testing import wait_all_tasks_blocked

from core.fakes.host import mail, say
from core.fakes.resources import call
from treadle_core.threads import ops
from treadle_core.values.errors import NotStored
from treadle_core.values.ids import session_id_for
from treadle_core.values.records import ItemCompleted, SettingsChanged, TurnEnded, TurnStarted
from treadle_core.values.settings_patch import SettingsPatch


async def test_a_resumed_thread_keeps_its_id_in_a_new_runtime(host, thread):
    await host.send(thread)
    assert await host.manager.load(thread.id) is thread
    await thread.shutdown_and_wait()

    resumed = await host.manager.load(thread.id)

    assert resumed.id == thread.id != (await host.new_thread()).id
    assert resumed.state is not thread.state


@pytest.mark.parametrize(
    ("stored", "tree", "expected"),
    [
        (None, None, "own"),
        (None, "tree", "tree"),
        ("stored", None, "stored"),
        ("stored", "tree", "stored"),
        ("own", "tree", "tree"),
    ],
)
def test_a_session_id_is_the_stored_one_else_the_trees_else_the_threads_own(stored, tree, expected):
    assert session_id_for("own", stored=stored, tree=tree) == expected


async def test_a_stored_sub_agent_with_a_session_of_its_own_rejoins_its_tree(host, thread):
    agents = host.agents_of(thread, max_depth=1, max_working=1)
    child = await agents.spawn(mail("task"), thread.settings)
    await host.finished(child)
    await agents.close(child.id)
    saved = host.disk[child.id]
    saved.info = attrs.evolve(saved.info, session_id=child.id)

    assert (await host.manager.load(child.id)).info.session_id == thread.id


async def test_an_ephemeral_thread_runs_and_is_never_written(host):
    thread = await host.new_thread(ephemeral=True)
    await host.send(thread)
    await thread.shutdown_and_wait()

    assert [turn.status for turn in host.seen(thread)] == ["completed"]
    assert host.disk == {}
    with pytest.raises(NotStored):
        await host.manager.load(thread.id)


async def test_the_handle_keeps_the_first_settings(thread):
    await thread.submit(ops.ChangeSettings(SettingsPatch(model="other")))

    assert (thread.first_settings.model, thread.settings.model) == ("m", "other")


async def test_a_turns_events_all_name_the_submission_that_started_it(host, thread):
    turn_id = await host.send(thread, say(parent_turn_id="elsewhere"))

    events = host.events(thread, TurnStarted | ItemCompleted | TurnEnded)
    assert {event.turn_id for event in events} == {turn_id}
    assert events[0].parent_turn_id == "elsewhere"


async def test_a_change_of_settings_makes_no_turn(host, thread):
    assert await host.send(thread, ops.ChangeSettings(SettingsPatch(effort="low"))) is None

    assert host.events(thread, SettingsChanged)[0].submission_id
    assert host.seen(thread) == []


async def test_log_lines_carry_every_id_that_applies(host, resources, thread, logs):
    @resources.tool
    async def slow(call, turn):
        with turn.waiting("tool", "slow"):
            return "done"

    resources.script(call("slow", "call-1"))
    turn_id = await thread.submit(say(), traceparent="00-trace")
    await wait_all_tasks_blocked()

    ids = {"thread_id": thread.id, "session_id": thread.id, "turn_id": turn_id}
    ids |= {"submission_id": turn_id, "traceparent": "00-trace"}
    [in_tool] = [line for line in logs if line.get("subject") == "slow"]
    response = next(line for line in logs if line["event"] == "model.responded")
    assert in_tool.items() >= (ids | {"call_id": "call-1"}).items()
    assert response.items() >= (ids | {"response_id": "response"}).items()


async def test_a_thread_does_not_carry_the_log_context_of_the_request_that_loaded_it(host, logs):
    with structlog.contextvars.bound_contextvars(connection_id="first"):
        thread = await host.new_thread()
    await host.send(thread)

    [ended] = [line for line in logs if line["event"] == "turn.ended"]
    assert "connection_id" not in ended
