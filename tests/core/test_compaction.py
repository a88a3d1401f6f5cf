import pytest

from core.fakes.resources import call, never, texts
from treadle_core.tasks import compaction
from treadle_core.tasks.kinds import Compact
from treadle_core.threads import ops
from treadle_core.values.errors import OVERFLOW, ContextOverflow

TOO_LONG = ContextOverflow("too long")
SUMMARY = "<summary_of_earlier_work>\nin short\n</summary_of_earlier_work>"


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

    await host.send(thread, "go", [call("any"), 950], "in short", "done")

    assert texts(resources.requests[-1]) == ["go", SUMMARY]
    assert kinds(host.seen(thread)[0]) == [
        "userMessage",
        "dynamicToolCall",
        "contextCompaction",
        "agentMessage",
    ]


@pytest.mark.parametrize("restart", [False, True])
async def test_an_overflow_fails_unretried_and_the_next_turn_compacts_first(
    host, resources, thread, restart
):
    await host.send(thread, "x" * 100_000, TOO_LONG)
    assert host.seen(thread)[0].error.codex_error_info == OVERFLOW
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

    assert len(host.disk[thread.id].entries()) == compaction.KEPT_MESSAGES + 1
