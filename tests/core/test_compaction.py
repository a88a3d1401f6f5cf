import pytest
import trio

from core.fakes.resources import call, never, texts
from treadle_core.tasks import kept_context
from treadle_core.tasks.kinds import Compact
from treadle_core.threads import ops
from treadle_core.values.entries import ToolResult
from treadle_core.values.errors import OVERFLOW, ContextOverflow
from treadle_core.values.events import Warned
from treadle_core.values.items import Tokens

TOO_LONG = ContextOverflow("too long")
SUMMARY = "<summary_of_earlier_work>\nin short\n</summary_of_earlier_work>"


def finding(resources, *outputs):
    remaining = iter(outputs)

    @resources.tool
    async def look(call, turn):
        return next(remaining)


def kinds(turn):
    return [item.type for item in turn.items]


@pytest.mark.parametrize("restart", [False, True])
async def test_compacting_shrinks_the_context_and_not_the_history(host, resources, thread, restart):
    await host.send(thread, "question", "long answer")
    await host.send(thread, Compact(), "in short")

    await host.send(await host.restart(thread) if restart else thread, "next")

    assert texts(resources.requests[-1]) == ["question", SUMMARY, "next"]
    first, second, _ = host.stored(thread)
    assert (first.answer.text, kinds(second)) == ("long answer", ["contextCompaction"])


async def test_near_the_limit_a_turn_compacts_between_its_requests(host, resources, thread):
    resources.compact_at_tokens = 900
    finding(resources, "found")

    await host.send(thread, "go", [call("look"), 950], "in short", "done")

    assert texts(resources.requests[-1]) == ["go", SUMMARY, "found"]
    assert kinds(host.seen(thread)[0]) == ["userMessage", "contextCompaction", "agentMessage"]


@pytest.mark.parametrize("restart", [False, True])
async def test_input_that_cannot_fit_says_so_and_is_summarised_in_the_next_turn(
    host, resources, thread, restart
):
    await host.send(thread, "x" * 100_000, TOO_LONG)
    assert host.seen(thread)[0].error.codex_error_info == OVERFLOW
    assert "Compacting cannot help" in host.seen(thread)[0].error.message
    assert len(resources.requests) == 1

    await host.send(await host.restart(thread) if restart else thread, "next", "in short")

    assert texts(resources.requests[-1]) == [SUMMARY, "next"]


async def test_a_summary_request_that_overflows_is_cut_down_until_it_fits(host, resources, thread):
    await host.send(thread, "the goal " + "x" * 8000, "y" * 8000 + " the end")

    await host.send(thread, Compact(), TOO_LONG, TOO_LONG, TOO_LONG, "in short")

    sizes = [len("".join(texts(request))) for request in resources.requests[1:]]
    assert sizes == sorted(set(sizes), reverse=True)
    transcript = texts(resources.requests[-1])[0]
    assert transcript.startswith("user: the goal")
    assert transcript.endswith("the end")
    assert host.seen(thread)[-1].status == "completed"


@pytest.mark.parametrize("responses", [[TOO_LONG] * 50, ["  "]], ids=["never fits", "empty"])
async def test_a_compaction_that_fails_loses_nothing(host, resources, thread, responses):
    await host.send(thread, "x" * 2000)
    before = list(thread.state.conversation.entries)

    await host.send(thread, Compact(), *responses)

    assert host.seen(thread)[-1].status == "failed"
    assert host.disk[thread.id].entries()[:2] == before
    assert len(resources.requests) < 10


async def test_an_interrupted_compaction_changes_nothing(host, resources, thread):
    await host.send(thread, "one")
    await host.send(thread, ops.Interrupt(await host.send(thread, Compact(), never())))

    await host.send(thread, "two")

    assert texts(resources.requests[-1]) == ["one", "ok", "two"]
    assert host.stored(thread) == host.seen(thread)


async def test_what_a_compaction_keeps_is_bounded(host, thread):
    for number in range(20):
        await host.send(thread, str(number))
        await host.send(thread, Compact())

    assert len(host.disk[thread.id].entries()) == kept_context.EARLIER_MESSAGES + 1


async def test_the_task_its_steers_the_latest_steps_and_unseen_input_are_kept(
    host, resources, thread
):
    resources.compact_at_tokens, resources.context_window = 100_000, None
    finding(resources, *"123456")
    task, gate = "task " * 30_000, trio.Event()
    await host.send(thread, task, [gate, "an answer"], *[call("look")] * 5)
    await host.send(thread, "steer", [last := trio.Event(), call("look"), 100_000], "in short")
    gate.set()
    await trio.sleep(1)
    await host.send(thread, "unseen")
    last.set()
    await host.finished(thread)

    *_, before, summing_up, after = resources.requests
    assert texts(after) == [task, "steer", SUMMARY, "3", "4", "5", "6", "unseen"]
    assert (summing_up.entries[:-1], summing_up.tools) == (before.entries, before.tools)


async def test_a_long_task_is_kept_when_a_restart_has_cut_its_turn_off(host, resources, thread):
    resources.context_window = None
    await host.send(thread, task := "task " * 30_000, ["so far", never()])

    await host.send(await host.restart(thread), ops.Continue(), TOO_LONG, "in short")

    assert texts(resources.requests[-1])[:2] == [task, SUMMARY]


async def test_an_overflow_is_retried_and_a_result_is_cut_only_if_it_must_be(
    host, resources, thread
):
    resources.context_window = None
    finding(resources, "start " + "x" * 8000 + " end")

    await host.send(thread, "go", call("look"), TOO_LONG, "in short", TOO_LONG, "done")

    whole, cut = (texts(request)[-1] for request in resources.requests[-2:])
    assert len(whole) == 8010 and len(cut) < 4100
    assert cut.startswith("start") and cut.endswith("end")
    assert host.seen(thread)[0].status == "completed" and len(host.events(thread, Warned)) == 1


async def test_an_overflow_that_nothing_cures_ends_after_a_few_requests(host, resources, thread):
    resources.context_window = None
    finding(resources, "x" * 40_000)

    await host.send(thread, "go", call("look"), TOO_LONG, "in short", *[TOO_LONG] * 50)

    assert host.seen(thread)[0].error.codex_error_info == OVERFLOW
    assert len(resources.requests) < 14


async def test_an_overflow_that_names_no_window_still_teaches_one(host, resources, thread):
    resources.context_window = None
    finding(resources, *"123")
    step = call("look")

    await host.send(thread, "go", [step, 50_000], TOO_LONG, "in short", [step, 100], [step, 46_000])

    assert kinds(host.seen(thread)[0]).count("contextCompaction") == 2


async def test_compactions_that_make_no_room_end_the_turn_with_the_reason(host, resources, thread):
    resources.compact_at_tokens = 900
    finding(resources, *"123")
    step = [call("look"), Tokens(input_tokens=950, total_tokens=950)]

    await host.send(thread, "go", *[step, "in short"] * 5)

    turn = host.seen(thread)[0]
    assert kinds(turn).count("contextCompaction") == 2
    assert "Compacting cannot help" in turn.error.message


async def test_a_model_that_goes_on_working_is_asked_again_without_tools(host, resources, thread):
    finding(resources)
    await host.send(thread, "one")

    await host.send(thread, Compact(), ["let me look", call("look")], "in short")

    entries = thread.state.conversation.entries
    assert not resources.requests[-1].tools and not any(type(e) is ToolResult for e in entries)
    assert host.disk[thread.id].entries()[-1].content[0].text == SUMMARY
