"""Long turns keep their task, get on with it, and do not pay for it twice."""

import json

from harness.model import completed, failed, say, shell
from support import outcome


def test_a_compaction_in_mid_turn_keeps_a_long_task(launch, model):
    client = launch(config={"model_auto_compact_token_limit": 100_000}).connect()
    model.script(shell("echo hi") + completed(100_001, 5), say("SUMMARY"), say("done"))
    client.run_turn(client.start_thread(), "TASK-START " + "requirement. " * 1400 + "TASK-END")
    assert client.items("contextCompaction")
    assert model.last.mentions("TASK-START") and model.last.mentions("TASK-END")


def test_a_small_window_is_not_compacted_after_every_command(launch, model, workspace):
    """Instructions nearly fill the window, so no compaction helps."""
    (workspace / "AGENTS.md").write_text("note " * 6000)
    client = launch(config={"model_context_window": 8192}).connect()

    def reply(request):
        used = completed(min(len(json.dumps(request)) // 4, 8000), 5)
        client.sync()
        compacting = len(client.seen("item/started", item={"type": "contextCompaction"}))
        if compacting > len(client.items("contextCompaction")) or not request.get("tools"):
            return say("SUMMARY") + used
        if request.mentions("RESULT42") or len(model.requests) > 20:
            return say("done") + used
        return shell("echo RESULT$((41+1))", f"call{len(model.requests)}") + used

    model.script(*[reply] * 40)
    outcome(client, client.start_thread())
    assert len(client.items("contextCompaction")) <= 2


def test_an_overflow_after_a_command_is_compacted_and_retried(client, thread, model):
    model.script(shell("echo hi"), failed("context_length_exceeded"), say("SUMMARY"), say("done"))
    assert outcome(client, thread)["status"] == "completed"


def extends(later, earlier):
    """Whether a provider's cache of `earlier` serves `later`."""
    same = all(later.get(key) == earlier.get(key) for key in ("instructions", "tools"))
    return same and later["input"][: len(earlier["input"])] == earlier["input"]


def test_a_compaction_is_served_by_the_providers_cache(client, thread, model):
    model.script(shell("echo hi"), say("done"), say("SUMMARY"))
    client.run_turn(thread)
    before = model.last
    client.call("thread/compact/start", threadId=thread)
    client.wait("item/completed", item={"type": "contextCompaction"})
    assert extends(model.last, before)
