"""Providers as a client of the daemon meets them."""

import json

import pytest

from harness.client import SYSTEM_ERROR
from harness.model import say, shell, think

from .scripted import block, chat_call, chat_delta, message_end, refusal, saying, stream


def provider(remote, wire_api, name="mock", **settings):
    settings |= {"base_url": remote.url, "wire_api": wire_api}
    return {f"model_providers.{name}.{key}": value for key, value in settings.items()}


def test_chat_calls_in_interleaved_fragments_both_run_and_are_answered_in_order(launch, remote):
    one, two = (json.dumps({"cmd": f"echo out-$((0+{n}))", "login": False}) for n in (1, 2))
    remote.script(
        stream(
            chat_call(0, one[:9], "c1", "exec_command"),
            chat_call(1, two[:9], "c2", "exec_command"),
            chat_call(0, one[9:]),
            chat_call(1, two[9:]),
            chat_delta("tool_calls"),
            "[DONE]",
        ),
        stream(*saying("chat", "both ran")),
    )
    client = launch(config=provider(remote, "chat")).connect()
    client.run_turn(client.start_thread())

    assert [item["exitCode"] for item in client.items("commandExecution")] == [0, 0]
    assert [each["delta"] for each in client.seen("item/agentMessage/delta")] == ["both ran"]
    messages = remote.bodies[1]["messages"]
    assert [each["role"] for each in messages] == ["system", "user", "assistant", "tool", "tool"]
    assert [call["id"] for call in messages[2]["tool_calls"]] == ["c1", "c2"]
    for number, result in enumerate(messages[3:], 1):
        assert result["tool_call_id"] == f"c{number}" and f"out-{number}" in result["content"]


def test_a_silent_endpoint_is_retried_in_plain_view_and_then_fails_the_turn(launch, remote):
    remote.script([remote.closing], [remote.closing])
    config = provider(remote, "responses", stream_idle_timeout_ms=300, stream_max_retries=1)
    client = launch(config=config).connect()
    thread = client.start_thread()
    turn = client.finish(client.start_turn(thread), "failed")

    assert [each["willRetry"] for each in client.seen("error")] == [True, False]
    assert f"{remote.url} sent nothing for 0.3 s" in turn["error"]["message"]
    assert client.statuses(thread)[-1] == SYSTEM_ERROR


def test_a_thread_goes_on_at_another_provider(launch, remote, model):
    model.script(think("private") + shell("echo out-$((1+1))"), say("a1"))
    server = launch()
    client = server.connect()
    client.run_turn(thread := client.start_thread(), "q1")
    server.stop()

    remote.script(stream(*saying("anthropic", "a2")))
    client = launch(config=provider(remote, "anthropic", "other")).connect()
    client.call("thread/resume", threadId=thread, modelProvider="other", model="m")
    client.run_turn(thread, "q2")

    messages = remote.bodies[0]["messages"]
    assert [each["role"] for each in messages] == ["user", "assistant"] * 2 + ["user"]
    assert "out-2" in json.dumps(messages[2]) and "private" not in json.dumps(messages)


def test_an_image_that_the_provider_refuses_does_not_block_its_thread(launch, remote):
    def picky(body):
        if "BROKEN" in json.dumps(body):
            return refusal(400, "messages.0.content.0.image.source.base64: image exceeds 5 MB")
        return stream(*saying("anthropic"))

    remote.script(*[picky] * 3)
    client = launch(config=provider(remote, "anthropic")).connect()
    thread = client.start_thread()
    for data in ("BROKEN", "SOUND"):
        image = {"type": "image", "url": f"data:image/png;base64,{data}"}
        client.finish(client.call("turn/start", threadId=thread, input=[image])["turn"]["id"])

    (warning,) = client.seen("warning")
    assert "image exceeds 5 MB" in warning["message"]
    assert "SOUND" in json.dumps(remote.bodies[2])


@pytest.mark.parametrize("wire_api", ["chat", "anthropic"])
def test_reasoning_that_led_to_no_answer_is_not_sent_back(launch, remote, wire_api):
    thinking = block(0, {"type": "thinking"}, {"thinking": "hmm"}, {"signature": "sealed"})
    cut_off = {
        "chat": [chat_delta(reasoning="hmm"), chat_delta("length")],
        "anthropic": [*thinking, *message_end("max_tokens")],
    }
    remote.script(stream(*cut_off[wire_api]), stream(*saying(wire_api)))
    client = launch(config=provider(remote, wire_api)).connect()
    client.run_turn(thread := client.start_thread())
    client.run_turn(thread)

    assert "assistant" not in [each["role"] for each in remote.bodies[1]["messages"]]


def test_a_chat_compaction_extends_the_request_before_it(launch, remote):
    calling = stream(chat_call(0, "{}", "c1", "update_plan"), chat_delta("tool_calls"))
    remote.script(calling, *[stream(*saying("chat"))] * 2)
    client = launch(config=provider(remote, "chat")).connect()
    client.run_turn(thread := client.start_thread())
    client.call("thread/compact/start", threadId=thread)
    client.wait("item/completed", item={"type": "contextCompaction"})

    _, before, summing_up = remote.bodies
    assert summing_up["tools"] == before["tools"]
    assert summing_up["messages"][: len(before["messages"])] == before["messages"]


def test_a_tools_schema_is_offered_in_a_form_that_providers_take(launch, remote):
    text = {"type": "string"}
    schemas = {
        "bare": {},
        "either": {"anyOf": [{"properties": {name: text}, "required": [name]} for name in "ab"]},
    }
    tools = [{"name": n, "description": "", "inputSchema": each} for n, each in schemas.items()]
    remote.script(stream(*saying("anthropic")))
    client = launch(config=provider(remote, "anthropic")).connect(experimentalApi=True)
    client.run_turn(client.start_thread(dynamicTools=[{"type": "function"} | t for t in tools]))

    offered = {tool["name"]: tool["input_schema"] for tool in remote.bodies[0]["tools"]}
    assert offered["bare"] == {"type": "object", "properties": {}}
    assert offered["either"] == {"type": "object", "properties": {"a": text, "b": text}}
