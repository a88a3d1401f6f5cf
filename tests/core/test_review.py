import json

import pytest

from core.fakes.host import say
from core.fakes.resources import never, texts
from treadle_core.tasks.kinds import Review
from treadle_core.threads import ops
from treadle_core.values import review
from treadle_core.values.errors import ContextOverflow
from treadle_core.values.settings import FullAccess, ReadOnly

REVIEW = Review(review.BaseBranch(branch="main"), model="reviewer")


async def test_a_review_is_a_restricted_conversation_of_its_own(host, resources):
    thread = await host.new_thread(sandbox=FullAccess())
    await host.send(thread, "private")

    await host.send(thread, REVIEW, "looks fine")

    used = resources.settings_used[-1]
    assert (used.model, used.sandbox, used.approval_policy) == ("reviewer", ReadOnly(), "never")
    [prompt] = texts(resources.requests[-1])
    assert "'main'" in prompt
    assert thread.settings.sandbox == FullAccess()


async def test_only_a_reviews_report_is_shown_and_remembered(host, resources, thread):
    await host.send(thread, REVIEW, "looks fine")
    await host.send(thread, "fix it")

    kinds = [item.type for item in host.stored(thread)[0].items]
    assert kinds == ["enteredReviewMode", "exitedReviewMode", "agentMessage"]
    report, _ = texts(resources.requests[-1])
    assert "looks fine" in report


async def test_an_interrupted_review_still_leaves_review_mode(host, thread):
    await host.send(thread, ops.Interrupt(await host.send(thread, REVIEW, never())))

    assert host.seen(thread)[0].items[-1].type == "exitedReviewMode"


async def test_input_during_a_review_starts_the_next_turn(host, thread):
    review_id = await host.send(thread, REVIEW, never())
    result = host.attempt(thread.submit, say())

    await host.send(thread, ops.Interrupt(review_id))

    assert [turn.id for turn in host.seen(thread)] == [review_id, *result]


async def test_a_reviews_overflow_does_not_compact_the_thread(host, resources, thread):
    await host.send(thread, "one")
    await host.send(thread, REVIEW, ContextOverflow("too long"))

    await host.send(await host.restart(thread), "two")

    assert texts(resources.requests[-1]) == ["one", "ok", "two"]


def test_a_verdict_is_put_into_words():
    place = {"absolute_file_path": "/a.py", "line_range": {"start": 1, "end": 2}}
    finding = {"title": "Leak", "body": "Never closed.", "priority": 0, "code_location": place}
    verdict = json.dumps({"findings": [finding], "overall_explanation": "One fault."})

    report = review.report_from(f"```json\n{verdict}\n```")

    assert report == "One fault.\n\n- [P0] Leak (/a.py:1-2)\n  Never closed."


@pytest.mark.parametrize("answer", ["prose", "{broken", '{"findings": 3}', '{"findings": [1]}'])
def test_any_other_answer_is_passed_on_as_it_is(answer):
    assert review.report_from(answer) == answer
