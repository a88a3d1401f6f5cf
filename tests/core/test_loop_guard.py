import itertools

import pytest
import trio

from core.fakes.resources import call, texts
from treadle_core.state.loop_guard import LoopGuard
from treadle_core.values.entries import text_of
from treadle_core.values.events import Warned


def verdicts(steps):
    guard, found = LoopGuard(), {}
    for number, step in enumerate(itertools.islice(steps, 60), 1):
        guard.note_step(step)
        if verdict := guard.verdict():
            found.setdefault(verdict, number)
    return found


@pytest.mark.parametrize(
    ("cycle", "expected"),
    [
        (["a"], {"warn": 4, "stop": 8}),
        (["a", "b"], {"warn": 7, "stop": 15}),
        (["a", "b", "c"], {"warn": 10, "stop": 22}),
        (["ab", "ba"], {"warn": 4, "stop": 8}),
        (["aaaaaaaaaa"], {"warn": 4, "stop": 8}),
        ([[None]], {}),
        ([[None], "a"], {}),
    ],
)
def test_a_cycle_is_warned_of_and_then_stopped_unless_it_waits(cycle, expected):
    assert verdicts(itertools.cycle(cycle)) == expected


def test_the_same_check_after_each_new_edit_is_no_loop():
    assert verdicts(step for n in itertools.count() for step in ([f"edit {n}"], ["test"])) == {}


@pytest.fixture
def guarded(resources):
    resources.fingerprint = lambda call, result: call.name + text_of(result.content)


async def test_the_model_is_told_first_and_then_the_turn_ends(host, resources, thread, guarded):
    await host.send(thread, "go", *[call("same")] * 20)

    told = ["<loop_warning>" in texts(request)[-1] for request in resources.requests]
    assert told == [False] * 4 + [True] + [False] * 3
    error = host.seen(thread)[0].error
    assert error.additional_details == "loop_guard" and "same" in error.message
    assert len(host.events(thread, Warned)) == 1


async def test_a_steer_starts_the_count_afresh(host, resources, thread, guarded):
    await host.send(thread, "go", *[call("same")] * 7, [gate := trio.Event(), call("same")])
    await host.send(thread, "keep at it", *[call("same")] * 7, "done")
    gate.set()

    assert (await host.finished(thread)).status == "completed"


@pytest.mark.parametrize(("replies", "warnings"), [(["", "done"], 0), (["", " ", "unasked"], 1)])
async def test_an_empty_reply_to_a_result_is_asked_for_once_more(
    host, resources, thread, replies, warnings
):
    await host.send(thread, "go", call("any"), *replies)

    assert (len(resources.requests), len(host.events(thread, Warned))) == (3, warnings)
