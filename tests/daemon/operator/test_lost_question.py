"""A question that cannot reach any client does not leave its turn waiting."""

import trio

from treadle_core.threads import ops
from treadle_core.values.events import Warned
from treadle_core.values.items import TextInput
from treadle_core.values.questions import ClientToolCall


async def test_a_question_that_cannot_be_encoded_is_declined_aloud(within, model):
    model.hold()
    question = ClientToolCall(call_id="call", tool="lookup", arguments={"no": {"JSON"}})
    async with within() as (_, hub, thread, lines):
        events = []
        hub.observers.append(lambda _, event: events.append(event))
        await thread.submit(ops.SendInput(content=(TextInput(text="go"),)))
        with trio.fail_after(30):
            assert await thread.turn.ask(question) == question.denial()

        assert any(isinstance(each, Warned) and "declined" in each.message for each in events)
        assert [line["kind"] for line in lines if line["event"] == "event.undelivered"] == ["Asked"]
        assert not hub.questions and not thread.pump.open_questions
