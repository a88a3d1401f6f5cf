"""A history that is refused, in whatever words, loses only what it must, and only in its thread."""

import json

import pytest

from treadle_core.ports import Notice
from treadle_core.values.entries import Message, Thought, ToolCall, result_of, user_says
from treadle_core.values.errors import ContextOverflow, ModelError

from .scripted import item_done, refusal, saying, stream
from .test_fitting import picture, tool, warnings
from .test_requests import message

OLD, NEW = picture(8), picture(9)
TOOLS = [tool("sift")]
SIGNS = {"thought": "SEALED", "old": OLD.url, "new": NEW.url, "call": "function_call"}


def history():
    call = ToolCall(call_id="c", name="sift", arguments="{}")
    return [
        message("user", "TASK", OLD),
        Thought(opaque="SEALED", origin="acme/responses/m"),
        call,
        result_of(call, (NEW,)),
    ]


def refusing(remote, *signs, words="Nein.", status=400):
    def reply(body):
        picky = any(sign in json.dumps(body) for sign in signs)
        return refusal(status, words) if picky else stream(*saying("responses"))

    remote.script(*[reply] * 30)


def kept(body):
    return {name for name, sign in SIGNS.items() if sign in json.dumps(body)}


@pytest.mark.parametrize(
    ("refused", "left", "told"),
    [
        (["thought"], {"old", "new", "call"}, "reasoning"),
        (["old"], {"thought", "new", "call"}, "older images"),
        (["new"], {"thought", "call"}, "images so far"),
        (["call"], {"old", "new"}, "in words"),
        (["call", "new"], set(), "in words, and earlier reasoning and images"),
    ],
)
async def test_the_second_refusal_steps_down_and_is_remembered(caller, remote, refused, left, told):
    refusing(remote, *map(SIGNS.get, refused))
    model, entries = caller(), history()
    with pytest.raises(ModelError, match="Nein") as first:
        await model.ask(*entries, tools=TOOLS)
    assert (first.value.retry, len(remote.bodies)) == ("request", 1)

    await model.ask(*entries, tools=TOOLS)
    assert told in warnings(model) and "Nein" in warnings(model)
    requests = len(remote.bodies)
    await model.ask(*entries, user_says("more"), tools=TOOLS)
    assert len(remote.bodies) == requests + 1 and not model.got(Notice)
    assert kept(remote.bodies[-1]) == left


async def test_one_threads_bad_signature_costs_no_other_its_reasoning(caller, remote):
    remote.script(
        refusal(400, code="invalid_encrypted_content"), *[stream(*saying("responses"))] * 2
    )
    for thread in (caller(), caller()):
        await thread.ask(*history(), tools=TOOLS)
    assert ["thought" in kept(body) for body in remote.bodies] == [True, False, True]


async def test_steps_that_did_not_help_are_forgotten_and_a_compaction_is_asked_for(caller, remote):
    refusing(remote, "TASK")
    model, entries = caller(), history()
    for expected in (ModelError, ContextOverflow):
        with pytest.raises(expected):
            await model.ask(*entries, tools=TOOLS)
    assert "compacted" in warnings(model)
    await model.ask(message("user", OLD), *entries[1:], tools=TOOLS)
    assert kept(remote.bodies[-1]) == set(SIGNS)


async def test_nothing_is_given_up_for_a_fault_in_the_users_own_field(caller, remote):
    refusing(remote, "top_q", words="Unknown parameter: 'top_q'.")
    model = caller(extra_body={"top_q": 1})
    for _ in range(3):
        with pytest.raises(ModelError, match="top_q") as failure:
            await model.ask(*history(), tools=TOOLS)
        assert (type(failure.value), failure.value.retry) == (ModelError, None)
        assert not model.got(Notice)
    assert kept(remote.bodies[1]) == set(SIGNS), "the first refusal is reported at once"


@pytest.mark.parametrize(
    ("field", "status", "words"),
    [
        ("user", 400, "Unexpected role 'user' here."),
        ("n", 400, "Nein."),
        ("seed", 500, "Jinja Exception: Conversation roles must alternate"),
    ],
)
async def test_no_wording_makes_a_history_a_dead_end(caller, remote, field, status, words):
    refusing(remote, SIGNS["call"], words=words, status=status)
    model, entries = caller(extra_body={field: 1}), history()
    with pytest.raises(ModelError):
        await model.ask(*entries, tools=TOOLS)
    await model.ask(*entries, tools=TOOLS)
    assert "in words" in warnings(model)


async def test_a_field_that_is_refused_without_being_named_is_left_out(caller, remote):
    refusing(remote, "prompt_cache_key")
    model, entries = caller(), history()
    with pytest.raises(ModelError):
        await model.ask(*entries, tools=TOOLS)
    await model.ask(*entries, tools=TOOLS)
    assert "caching" in warnings(model) and kept(remote.bodies[-1]) == set(SIGNS)


async def test_reasoning_that_comes_after_a_bad_signature_is_still_sent_back(caller, remote):
    fresh = item_done(type="reasoning", encrypted_content="FRESH")
    remote.script(refusal(400, code="invalid_encrypted_content"))
    remote.script(*[stream(fresh, *saying("responses"))] * 2)
    model, entries = caller(), history()
    await model.ask(*entries, tools=TOOLS)
    await model.ask(*entries, *model.got(Thought | Message), user_says("more"), tools=TOOLS)
    assert "FRESH" in json.dumps(remote.bodies[-1]) and "thought" not in kept(remote.bodies[-1])


async def test_an_image_that_is_refused_within_the_stream_is_left_out(caller, remote):
    failed = {"type": "response.failed", "response": {"error": {"code": "image_too_large"}}}
    remote.script(stream(failed), stream(*saying("responses")))
    await caller().ask(message("user", NEW))
    assert [kept(body) for body in remote.bodies] == [{"new"}, set()]
