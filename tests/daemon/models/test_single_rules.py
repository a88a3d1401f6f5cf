"""What models send, and what their providers refuse. Each mock enforces one rule."""

import json

import pytest

from harness.model import HttpError, failed, patch, say, shell
from support import (
    Refuse,
    answers,
    calls_in,
    chat_shell,
    complaints,
    mcp,
    outcome,
)


def test_the_same_failing_call_is_not_repeated_for_ever(client, thread, model):
    broken = "*** Update File: absent.txt\n@@\n-a\n+b"
    model.script(*(patch(broken, f"try{number}") for number in range(150)))
    assert outcome(client, thread)["status"] == "failed"
    assert len(model.requests) < 10 and complaints(client)


def test_an_empty_reply_does_not_end_the_turn_as_a_success(launch, chat):
    client = launch(config=chat.config).connect()
    chat.script += [[chat_shell("true")], [{"role": "assistant", "content": ""}]]
    outcome(client, client.start_thread())
    assert any(answers(client))


def test_think_tags_are_not_part_of_the_answer(launch, chat):
    client = launch(config=chat.config).connect()
    pieces = ["<th", "ink>\nSix sevens, hmm.", "\n</think", ">\n\nIt is 42."]
    chat.script.append([{"content": piece} for piece in pieces])
    client.run_turn(client.start_thread())
    assert "".join(answers(client)).strip() == "It is 42."


def test_a_tool_call_written_as_text_is_not_passed_over(launch, chat, workspace):
    """Running it is right, and so is asking the model again, or telling the user."""
    client = launch(config=chat.config).connect()
    written = "<function=exec_command>\n<parameter=cmd>\ntouch sown\n</parameter>\n</function>"
    chat.script.append([{"content": f"<tool_call>\n{written}\n</tool_call>"}])
    outcome(client, client.start_thread())
    assert (workspace / "sown").exists() or len(chat.bodies) > 1 or complaints(client)


def test_a_call_cut_off_in_its_arguments_does_not_poison_the_thread(client, thread, model):
    """A Responses gateway that parses the arguments of earlier calls."""

    def strict(request):
        try:
            for item in request["input"]:
                if item.get("type") == "function_call":
                    json.loads(item["arguments"])
        except ValueError:
            return HttpError(400)
        return say("carrying on")

    cut = shell("echo a long, long line")
    cut[-1]["item"]["arguments"] = '{"cmd": "echo a long, lo'
    model.script(cut, *[strict] * 8)
    statuses = [outcome(client, thread)["status"] for _ in range(3)]
    assert statuses[-1] == "completed", statuses


def test_a_calls_thought_signature_is_sent_back(launch, chat):
    signed = {"google": {"thought_signature": "c2VhbGVk"}}

    def rule(body):
        if any(each.get("extra_content") != signed for each in calls_in(body)):
            raise Refuse("An earlier function call came back without its thought_signature.")

    chat.rule = rule
    chat.script.append([chat_shell("true", extra_content=signed)])
    client = launch(config=chat.config).connect()
    thread = client.start_thread()
    statuses = [outcome(client, thread)["status"] for _ in range(2)]
    assert statuses == ["completed", "completed"]


def test_an_interrupted_command_leaves_roles_that_mistral_takes(launch, chat):
    def rule(body):
        roles = " ".join(message["role"] for message in body["messages"])
        if "tool user" in roles:
            raise Refuse("Role 'user' is unexpected after role 'tool'.")

    chat.rule = rule
    chat.script.append([chat_shell("sleep 25")])
    client = launch(config=chat.config).connect()
    thread = client.start_thread()
    turn = client.start_turn(thread)
    client.wait("item/started", item={"type": "commandExecution"})
    client.call("turn/interrupt", threadId=thread, turnId=turn)
    client.finish(turn, "interrupted")
    statuses = [outcome(client, thread, "try something else")["status"] for _ in range(2)]
    assert statuses[-1] == "completed", statuses


def test_an_overflow_in_other_words_is_compacted(launch, chat):
    def rule(body):
        size = len(json.dumps(body["messages"]))
        if size > 24_000:
            raise Refuse(f"The maximum prompt length is 6000, and this has {size // 4} tokens.")

    chat.rule = rule
    chat.script += [[chat_shell("seq 2200", id=f"aB3dE6gH{number}")] for number in range(2)]
    client = launch(config=chat.config).connect()
    thread = client.start_thread()
    statuses = [outcome(client, thread)["status"] for _ in range(3)]
    assert statuses[-1] == "completed", statuses


def test_an_array_without_items_fails_no_request(launch, model, scratch):
    """OpenAI refuses the whole request for one such parameter."""

    def strict(request):
        schemas = [tool.get("parameters", {}) for tool in request.tools().values()]
        rules = [rule for schema in schemas for rule in schema.get("properties", {}).values()]
        if any(rule.get("type") == "array" and "items" not in rule for rule in rules):
            return HttpError(400)
        return say("hello")

    schema = {"type": "object", "properties": {"labels": {"type": "array"}}}
    client = launch(config=mcp(scratch, {"name": "label_jars", "inputSchema": schema})).connect()
    model.script(*[strict] * 8)
    thread = client.start_thread()
    statuses = [outcome(client, thread, "say hello")["status"] for _ in range(2)]
    assert statuses[-1] == "completed", statuses


def test_no_call_of_a_cut_off_response_runs_and_the_model_is_told(launch, model, workspace):
    details = {"incomplete_details": {"reason": "max_output_tokens"}}
    model.script([*shell("touch ran"), {"type": "response.incomplete", "response": details}])
    client = launch().connect()
    client.run_turn(client.start_thread())
    assert not (workspace / "ran").exists()
    assert "cut off" in model.last.output("cmd")


def test_a_refused_answer_fails_its_turn_and_is_not_sent_back(client, thread, model, workspace):
    details = {"incomplete_details": {"reason": "content_filter"}}
    ending = {"type": "response.incomplete", "response": details}
    model.script([*say("PARTIAL"), *shell("touch ran"), ending])
    assert "content_filter" in outcome(client, thread)["error"]["message"]
    client.run_turn(thread)
    assert not (workspace / "ran").exists() and not model.last.mentions("PARTIAL")


@pytest.mark.parametrize("retries", [0, 1])
def test_a_history_that_is_refused_in_every_form_is_compacted(launch, chat, retries):
    def rule(body):
        if "out-42" in json.dumps(body) and "tools" in body:
            raise Refuse("Nein.")

    chat.rule = rule
    chat.script.append([chat_shell("echo out-$((41+1))")])
    config = chat.config | {"model_providers.chatty.request_max_retries": retries}
    client = launch(config=config).connect()
    thread = client.start_thread()
    statuses = [outcome(client, thread)["status"] for _ in range(2)]
    assert statuses == ["completed" if retries else "failed", "completed"]
    assert any("compacted" in each["message"] for each in client.seen("warning"))


def test_each_thread_has_a_cache_key_that_outlasts_a_restart(client, model, restart):
    first, second = client.start_thread(), client.start_thread()
    for thread in (first, second):
        client.run_turn(thread)
    client = restart()
    client.call("thread/resume", threadId=first)
    client.run_turn(first)
    keys = [request["prompt_cache_key"] for request in model.requests]
    assert keys[0] == keys[2] != keys[1]


def test_a_summary_that_the_window_cuts_off_is_asked_for_with_more_room(client, thread, model):
    no_room = {"type": "response.incomplete", "response": {"status": "incomplete"}}
    no_room["response"]["incomplete_details"] = {"reason": "max_output_tokens"}
    model.script(say("word " * 4000), [*say("HALF A NO"), no_room], say("THE WHOLE NOTE"))
    client.run_turn(thread)
    client.call("thread/compact/start", threadId=thread)
    client.finish(client.wait("item/completed", item={"type": "contextCompaction"})["turnId"])
    assert len(json.dumps(model.last)) < len(json.dumps(model.requests[1])) / 2
    client.run_turn(thread)
    assert model.last.mentions("THE WHOLE NOTE") and not model.last.mentions("HALF A NO")


@pytest.mark.parametrize(("task", "blamed"), [("hi", False), ("word " * 4000, True)], ids=[0, 1])
def test_an_overflow_blames_the_task_only_if_it_is_long(client, thread, model, task, blamed):
    overflow = failed("context_length_exceeded")
    overflow[-1]["response"]["error"]["message"] = "Too long."
    model.script(overflow)
    message = outcome(client, thread, task)["error"]["message"]
    assert "Too long. Compacting cannot help" in message and ("task" in message) == blamed


def test_a_clients_service_tier_is_sent_from_then_on(client, thread, model, restart):
    client.run_turn(thread)
    client.run_turn(thread, serviceTier="flex")
    client = restart()
    assert client.call("thread/resume", threadId=thread)["serviceTier"] == "flex"
    client.run_turn(thread)
    assert [request.get("service_tier") for request in model.requests] == [None, "flex", "flex"]


def test_the_list_of_models_has_the_efforts_that_each_takes_and_claims_none(launch):
    config = {"model": "claude-opus-4-6", "model_providers.mock.wire_api": "anthropic"}
    (listed,) = launch(config=config).connect().call("model/list")["data"]
    efforts = [each["reasoningEffort"] for each in listed["supportedReasoningEfforts"]]
    assert efforts == ["low", "medium", "high", "max", "default"]
    assert listed["defaultReasoningEffort"] == "default"
