"""The long job completes on a strict mock of each service, with no request refused on the way."""

import pytest

from strict import SERVICES, OpenAIChat
from strict.job import Job


@pytest.mark.parametrize("kind", SERVICES, ids=lambda kind: kind.__name__)
def test_the_long_job_completes(launch, unchecked, scratch, workspace, kind):
    job = Job(launch, scratch, workspace)
    with kind(job.answer) as service, SERVICES[SERVICES.index(kind) - 1](job.answer) as other:
        job.run(service, other)

    for each in (service, other):
        # Gateways take an effort beside tools, so that is learnt anew by each daemon.
        learnt = [words for words in each.refusals if "reasoning_effort" in words]
        assert each.refusals == (learnt[:2] if isinstance(each, OpenAIChat) else [])
    assert len(job.items("contextCompaction")) >= 2
    assert [call["status"] for call in job.items("mcpToolCall")] == ["completed"] * 3
    assert not [item for item in job.items("agentMessage") if "<" in item["text"]]
    assert job.items("reasoning") or kind.__name__ in ("OpenAIChat", "Gemini")
    assert not [each for each in job.seen("warning") if "withheld" in each["message"]]

    # The ledger misses no sub-agent, compaction or restart, and prices each kind of token.
    spent = unchecked().connect().call("treadle/cost")["total"]
    assert spent["tokens"]["inputTokens"] == service.uncached_bill + other.uncached_bill
    assert spent["costUsd"] * 1e6 == pytest.approx(service.bill + other.bill)
