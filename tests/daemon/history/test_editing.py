"""Forks, reverts, metadata and search, beyond what the conformance suite asks."""

import contextlib
import sqlite3

import pytest

from harness.client import IDLE, ids, spoken
from harness.model import failed, say, shell
from treadle.store import recording
from treadle_core.values.records import TurnStarted


def converse(client, *questions, **params):
    thread = client.start_thread(**params)
    return thread, [client.run_turn(thread, question) for question in questions]


def test_a_fork_can_leave_at_an_earlier_turn_and_outlives_its_source(experimental, model):
    client = experimental
    thread, turns = converse(client, "q1", "q2", "q3")
    through = client.call("thread/fork", threadId=thread, lastTurnId=turns[1])["thread"]
    before = client.call("thread/fork", threadId=thread, beforeTurnId=turns[1])["thread"]
    assert (ids(through["turns"]), ids(before["turns"])) == (turns[:2], turns[:1])
    assert "no turn x" in client.refused("thread/fork", threadId=thread, lastTurnId="x")["message"]
    client.call("thread/delete", threadId=thread)
    client.run_turn(through["id"], "q4")
    assert model.last.dialogue("q1", "q2", "q3", "q4") == ["q1", "q2", "q4"]


def test_an_ephemeral_fork_knows_the_past_and_is_not_stored(client, model):
    thread, turns = converse(client, "q1", "q2")
    fork = client.call("thread/fork", threadId=thread, lastTurnId=turns[0], ephemeral=True)[
        "thread"
    ]
    client.run_turn(fork["id"], "q3")
    assert model.last.dialogue("q1", "q2", "q3") == ["q1", "q3"]
    assert (ids(fork["turns"]), ids(client.listed())) == (turns[:1], [thread])


def test_a_fork_leaves_out_the_turn_that_is_running(client, model):
    thread, turns = converse(client, "q1")
    gate = model.hold()
    running = client.start_turn(thread, "q2")
    gate.wait_reached()
    assert ids(client.call("thread/fork", threadId=thread)["thread"]["turns"]) == turns
    assert (
        "running"
        in client.refused("thread/revert", threadId=thread, beforeTurnId=running)["message"]
    )


def test_reverting_a_compaction_brings_the_full_context_back(client, model):
    model.script(say("a1"), say("SUMMARY"))
    thread, _ = converse(client, "q1")
    client.call("thread/compact/start", threadId=thread)
    compaction = client.wait("turn/started")["turn"]["id"]
    client.finish(compaction)
    client.call("thread/revert", threadId=thread, beforeTurnId=compaction)
    client.run_turn(thread, "q2")
    assert model.last.dialogue("q1", "a1", "q2") == ["q1", "a1", "q2"]
    assert not model.last.mentions("SUMMARY")


def test_rollback_counts_turns_and_returns_the_rest(unchecked):
    client = unchecked().connect()
    thread, turns = converse(client, "q1", "q2", "q3")
    rest = client.call("thread/rollback", threadId=thread, numTurns=2)["thread"]["turns"]
    assert ids(rest) == ids(client.turns(thread)) == turns[:1]
    assert "numTurns" in client.refused("thread/rollback", threadId=thread, numTurns=0)["message"]


def test_git_metadata_is_patched_field_by_field(client, restart):
    thread, _ = converse(client, "q1")
    client.call("thread/metadata/update", threadId=thread, gitInfo={"branch": "b", "sha": "s"})
    client.call("thread/metadata/update", threadId=thread, gitInfo={"sha": None, "originUrl": "u"})
    expected = {"branch": "b", "originUrl": "u", "sha": None}
    assert client.read(thread)["gitInfo"] == expected == restart().read(thread)["gitInfo"]


def test_a_search_term_is_text_in_any_case_and_never_a_pattern(experimental, model):
    client = experimental
    model.script(say("It is 100% ÜBER_done"))
    wanted, _ = converse(client, "first")
    converse(client, "100 uberXdone [a-z]")

    def found(term):
        hits = client.call("thread/search", searchTerm=term)["data"]
        return [(hit["thread"]["id"], hit["snippet"]) for hit in hits]

    assert found("100%") == found("über_") == [(wanted, "It is 100% ÜBER_done")]
    assert found("uber_done") == found(".*") == found("agentMessage") == found("' OR 1--") == []
    assert client.listed(searchTerm="%") == []
    assert ids(client.listed(searchTerm="FIRST")) == [wanted]


def test_a_context_overfilled_by_a_tool_is_cut_down_until_it_fits(client, model):
    def small_window(request):
        too_long = len(str(request["input"])) > 3000
        return failed("context_length_exceeded") if too_long else say("SUMMARY")

    thread = client.start_thread()
    model.script(shell("seq 100000"), *[small_window] * 10)
    turn = client.run_turn(thread, "q1")
    assert len(model.requests) > 4 and model.last.mentions("SUMMARY")
    assert len(client.items("contextCompaction", turnId=turn)) == 1
    (shown,) = client.turns(thread)
    assert "100000" in shown["items"][1]["aggregatedOutput"]
    assert spoken(shown["items"]) == ["q1", "SUMMARY"]


def test_a_revert_ends_the_background_commands_of_the_turns_it_drops(experimental, model):
    client = experimental
    kept, dropped = (shell(f"sleep {n}", f"cmd{n}", yield_time_ms=1) for n in (100, 101))
    model.script(kept, say("a1"), dropped)
    thread, turns = converse(client, "q1", "q2")
    client.call("thread/revert", threadId=thread, beforeTurnId=turns[1])
    (running,) = client.call("thread/backgroundTerminals/list", threadId=thread)["data"]
    assert "sleep 100" in running["command"]


@pytest.mark.parametrize("ephemeral", [False, True])
def test_nothing_is_in_progress_in_a_fork(ephemeral, server, client, model, launch):
    model.script(shell("sleep 100", yield_time_ms=1))
    thread, _ = converse(client, "q1")
    gate = model.hold()
    client.start_turn(thread, "q2")
    gate.wait_reached()
    server.kill()
    fork = launch().connect().call("thread/fork", threadId=thread, ephemeral=ephemeral)["thread"]
    first, second = fork["turns"]
    assert (first["items"][1]["status"], second["status"]) == ("failed", "interrupted")


def test_of_names_sent_together_the_last_is_shown_even_while_the_thread_loads(client, restart):
    threads = [converse(client, "q1")[0] for _ in range(10)]
    client = restart()
    for thread in threads:
        sent = [client.post("thread/resume", {"threadId": thread})]
        sent += [client.post("thread/name/set", {"threadId": thread, "name": n}) for n in "abcdef"]
        assert all("result" in client.response(each) for each in sent)
        assert client.read(thread)["name"] == "f"
        assert client.seen("thread/name/updated", threadId=thread)[-1]["threadName"] == "f"


def test_a_turn_is_not_shown_before_its_thread_is_active(client, thread, home):
    client.run_turn(thread, "q1")
    # What the store holds between the commit of a turn's start and its announcement.
    with contextlib.closing(sqlite3.connect(home / "treadle.db", isolation_level=None)) as db:
        recording.write(db, thread, TurnStarted(turn_id="unannounced", at_ms=0))
    read = client.read(thread, includeTurns=True)
    assert (read["status"], [turn["status"] for turn in read["turns"]]) == (IDLE, ["completed"])


def test_a_thread_that_another_process_has_loaded_cannot_be_renamed(client, thread, launch):
    client.run_turn(thread)
    refusal = launch().connect().refused("thread/name/set", threadId=thread, name="new")
    assert refusal["data"]["reason"] == "threadOwnedElsewhere"


def test_a_reverted_first_message_is_no_longer_the_preview(experimental):
    client = experimental
    thread = client.start_thread()
    client.call("thread/revert", threadId=thread, beforeTurnId=client.run_turn(thread, "oops"))
    client.run_turn(thread, "meant")
    found = client.call("thread/search", searchTerm="oops")["data"]
    assert (client.listed()[0]["preview"], found) == ("meant", [])


def test_a_relative_cwd_filter_starts_where_other_paths_do(client):
    client.run_turn(thread := client.start_thread(cwd="."))
    assert ids(client.listed(cwd=".")) == [thread]


@pytest.mark.parametrize(
    ("said", "term"), [("Große Straße", "STRASSE"), ('Say "A\\b"\nnow', '"a\\B"\nn'), ("ﬁn", "FIN")]
)
def test_a_search_sees_through_escapes_and_folds_any_script(said, term, experimental, model):
    client = experimental
    model.script(say(said))
    in_answer, in_title = (converse(client, question)[0] for question in ("first", said))
    hits = client.call("thread/search", searchTerm=term)["data"]
    assert ids(hit["thread"] for hit in hits) == [in_title, in_answer]
    assert ids(client.listed(searchTerm=term)) == [in_title]


def test_a_fork_that_cannot_be_loaded_is_not_kept(client, home):
    thread, _ = converse(client, "q0")
    needs = {"mcp_servers.gone": {"command": "/no/such/program", "required": True}}
    assert "gone" in client.refused("thread/fork", threadId=thread, config=needs)["message"]
    with contextlib.closing(sqlite3.connect(home / "treadle.db")) as db:
        assert db.execute("SELECT id FROM threads WHERE id NOT LIKE 'limbo:%'").fetchall() == [
            (thread,)
        ]
