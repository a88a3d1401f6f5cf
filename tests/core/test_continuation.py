import pytest
import trio

from core.fakes.host import mail
from core.fakes.resources import call, never, texts
from treadle_core.continuation import continue_tree
from treadle_core.state.thread_state import MAX_CONTINUATIONS
from treadle_core.tasks.kinds import Compact
from treadle_core.threads import ops
from treadle_core.values import outcomes, questions
from treadle_core.values.errors import Refusal
from treadle_core.values.events import Asked
from treadle_core.values.items import CommandExecution
from treadle_core.values.records import TurnStarted

either_way = pytest.mark.parametrize("crash", [False, True], ids=["stop", "crash"])


@pytest.fixture
def runs(resources):
    """The runs of a tool that needs approval, and then never finishes."""
    runs = []

    @resources.tool
    async def deploy(call, turn):
        await turn.ask(questions.PatchApproval(item_id="i"), holding=call)
        runs.append(call)
        turn.start_item(CommandExecution(id="command", command="deploy", cwd="/"))
        await trio.sleep_forever()

    return runs


async def approve(host, thread):
    request_id = host.events(thread, Asked)[-1].request_id
    await host.send(thread, ops.Answer(request_id, questions.Verdict(decision="accept")))


@either_way
async def test_cut_off_work_says_why_and_is_taken_up_in_a_new_turn(host, resources, thread, crash):
    cut_off = await host.occupy(thread)
    await host.send(thread, "acknowledged")

    await host.send(await host.restart(thread, crash=crash), ops.Continue())

    first, second = host.stored(thread)
    reason = outcomes.CRASHED if crash else outcomes.SHUT_DOWN
    assert (first.status, first.error, second.status) == ("interrupted", reason.error, "completed")
    assert host.events(thread, TurnStarted)[-1].parent_turn_id == cut_off
    assert texts(resources.requests[-1])[:2] == ["work", "acknowledged"]


@either_way
async def test_an_open_approval_is_asked_again(host, thread, runs, crash):
    await host.send(thread, "go", call("deploy"))

    thread = await host.restart(thread, crash=crash)
    await host.send(thread, ops.Continue())
    await approve(host, thread)

    assert (len(host.events(thread, Asked)), len(runs)) == (2, 1)


@either_way
async def test_a_call_whose_outcome_is_unknown_is_not_run_again(
    host, resources, thread, runs, crash
):
    await host.send(thread, "go", call("deploy"))
    await approve(host, thread)

    await host.send(await host.restart(thread, crash=crash), ops.Continue())

    assert (len(host.events(thread, Asked)), len(runs)) == (1, 1)
    assert "outcome unknown" in texts(resources.requests[-1])[1]


async def test_work_that_a_crash_left_open_is_stored_as_failed(host, thread, runs):
    await host.send(thread, "go", call("deploy"))
    await approve(host, thread)
    await host.store.flush()

    await host.restart(thread, crash=True)
    await host.store.flush()

    assert host.stored(thread)[0].items[-1].status == "failed"


async def test_work_is_taken_up_a_bounded_number_of_times(host, thread):
    await host.occupy(thread)
    for _ in range(MAX_CONTINUATIONS):
        await host.send(await host.restart(thread, crash=True), ops.Continue(), never())

    with pytest.raises(Refusal, match="the limit"):
        await (await host.restart(thread, crash=True)).submit(ops.Continue())


@pytest.mark.parametrize("why", ["interrupted", "superseded", "not wanted"])
async def test_nothing_else_is_taken_up(host, why):
    host.configure(continue_after_restart=why != "not wanted")
    thread = await host.new_thread()
    turn_id = await host.occupy(thread)
    if why == "interrupted":
        await thread.submit(ops.Interrupt(turn_id))
    thread = await host.restart(thread)
    if why == "superseded":
        await host.send(thread, "something else")

    with pytest.raises(Refusal, match="no unfinished work"):
        await thread.submit(ops.Continue())


async def test_work_whose_new_turn_was_not_saved_in_time_is_still_there_after_a_crash(
    host, thread, runs
):
    await host.send(thread, "go", call("deploy"))
    thread = await host.restart(thread, crash=True)
    await host.store.flush()
    host.stall_disk()
    await thread.submit(ops.Continue())
    await trio.sleep(10)
    thread.apply(ops.Shutdown(outcomes.SHUT_DOWN))
    await host.mend_disk()

    thread = await host.restart(thread, crash=True)

    assert host.disk[thread.id].continuations == 0
    await host.send(thread, ops.Continue())
    assert len(host.events(thread, Asked)) == 2


async def test_no_parent_that_is_continued_finds_its_child_at_rest(host, resources, thread):
    statuses = []

    @resources.tool
    async def look(call, turn):
        statuses.append(
            (await host.agents_of(host.manager.peek(thread.id)).status(child.id)).status
        )
        return "seen"

    await host.occupy(thread)
    resources.script(never())
    child = await host.agents_of(thread).spawn(mail("task"), thread.settings)
    await trio.sleep(5)
    await host.crash()
    await host.boot()
    resources.before_opening = lambda: trio.sleep(1)
    resources.script(call("look"), call("look"), never(), never())

    await continue_tree(host.manager, [thread.id, child.id])
    await trio.sleep(5)

    assert statuses == ["running", "running"]


@pytest.mark.parametrize("interrupted", [False, True])
async def test_trigger_mail_starts_its_turn_after_a_crash_unless_it_was_called_off(
    host, resources, thread, interrupted
):
    await host.send(thread, "go", "done")
    resources.script(never())
    turn_id = await host.send(thread, Compact())
    thread.submissions.post(mail("task"), trigger=True)
    if interrupted:
        await thread.submit(ops.Interrupt(turn_id))
    await host.store.flush()
    await host.crash()
    await host.boot()

    await continue_tree(host.manager, [thread.id])
    await trio.sleep(5)

    assert (texts(resources.requests[-1])[-1] == "task") != interrupted
