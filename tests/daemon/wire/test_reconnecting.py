"""Clients that leave, come back, and send things twice."""

import itertools

from harness.agents import Parent
from harness.client import IDLE, ids, spoken, text
from harness.model import say


def numbered(client):
    return [message for message in client.log if "treadle" in message]


def test_after_an_interrupt_and_a_hang_up_list_read_and_resume_agree(launch, model):
    server = launch("ws")
    leaver, returner = server.connect(), server.connect()
    thread = leaver.start_thread()
    gate = model.hold()
    turn = leaver.start_turn(thread)
    gate.wait_reached()
    leaver.post("turn/interrupt", {"threadId": thread, "turnId": turn})
    leaver.close()
    returner.wait_status(thread, IDLE)  # two connections' requests have no order between them

    (listed,) = returner.listed()
    read = returner.read(thread, includeTurns=True)
    resumed = returner.call("thread/resume", threadId=thread)["thread"]
    assert listed["status"] == read["status"] == resumed["status"] == IDLE
    assert read["turns"] == resumed["turns"]
    assert [(t["status"], t["error"]) for t in read["turns"]] == [("interrupted", None)]
    returner.run_turn(thread)


def test_settings_that_a_busy_thread_would_not_take_keep_nobody_from_joining(client, thread, model):
    gate = model.hold()
    client.start_turn(thread)
    gate.wait_reached()

    opened = client.call("thread/resume", threadId=thread, config={"sandbox_mode": "misspelt"})

    assert opened["thread"]["status"]["type"] == "active"


def test_every_interrupt_gets_a_reply_and_none_hits_a_later_turn(client, thread, model):
    def interrupt(turn):
        return client.post("turn/interrupt", {"threadId": thread, "turnId": turn})

    gate = model.hold()
    first = client.start_turn(thread)
    gate.wait_reached()
    once, twice = interrupt(first), interrupt(first)
    assert "result" in client.response(once) and client.response(twice)
    client.finish(first, "interrupted")

    turns = [first]
    for _ in range(20):
        turns.append(client.start_turn(thread))
        client.response(interrupt(turns[-1]))  # just as it finishes
        client.wait("turn/completed", turn={"id": turns[-1]})
    gate = model.hold(when="last")
    turns.append(client.start_turn(thread, "last"))
    assert all("error" in client.response(interrupt(t)) for t in (first, turns[-2], "unknown"))
    gate.release()
    client.finish(turns[-1])
    assert ids(p["turn"] for p in client.seen("turn/completed")) == turns


def test_a_returning_client_gets_what_it_missed_once_and_in_order(launch, model):
    server = launch("ws")
    witness, leaver = (server.connect(treadlePositions=True) for _ in range(2))
    stock, thread = server.connect(), witness.start_thread()
    for client in (leaver, stock):
        client.call("thread/resume", threadId=thread)
    away, back = model.gate(), model.gate()
    model.script([*say("before"), away, *say("while ", "away"), back, *say("after")])
    turn = witness.start_turn(thread)
    leaver.wait("item/completed", item={"text": "before"})
    leaver.close()
    away.release()
    witness.wait("item/completed", item={"text": "while away"})

    returner = server.connect(treadlePositions=True)
    last_seen = numbered(leaver)[-1]["treadle"]["position"]
    returner.call("thread/resume", threadId=thread, treadleAfter=last_seen)
    back.release()
    for client in (witness, returner, stock):
        client.finish(turn)
    assert numbered(leaver) + numbered(returner) == numbered(witness)
    assert numbered(stock) == []


def test_a_position_that_is_no_longer_kept_gets_an_order_to_reload(launch, model):
    server = launch("ws")
    client = server.connect(treadlePositions=True)
    started = client.call("thread/start")
    thread, oldest = started["thread"]["id"], started["treadlePosition"]
    model.script(say("x" * 5_000_000))
    turn = client.run_turn(thread)
    latest = numbered(client)[-1]["treadle"]["position"]
    client.call("thread/resume", threadId=thread, treadleAfter=latest)

    def reason(position):
        error = client.refused("thread/resume", threadId=thread, treadleAfter=position)
        return error["data"]["reason"]

    assert reason(oldest) == reason("junk") == reason(f"{latest}9") == "reloadRequired"
    client.call("thread/revert", threadId=thread, beforeTurnId=turn)
    assert reason(latest) == "reloadRequired"


def test_joining_in_mid_message_loses_none_of_its_text(launch, model):
    server = launch("ws")
    owner, joiner = server.connect(), server.connect()
    thread, gate = owner.start_thread(), model.gate()
    opening, early, *rest = say("early ", "late")
    model.script([opening, early, gate, *rest])
    turn = owner.start_turn(thread)
    owner.wait("item/agentMessage/delta")
    (live,) = joiner.call("thread/resume", threadId=thread)["thread"]["turns"]
    gate.release()
    joiner.finish(turn)
    deltas = [p["delta"] for p in joiner.seen("item/agentMessage/delta")]
    assert [live["items"][-1]["text"], *deltas] == ["early ", "late"]


def test_input_sent_again_returns_the_first_result_also_after_a_restart(
    client, thread, model, restart
):
    def send(client, words, key):
        params = {"threadId": thread, "input": text(words), "clientUserMessageId": key}
        return client.response(client.post("turn/start", params))

    gate = model.hold()
    first, steered = send(client, "q1", "a")["result"], send(client, "q2", "b")["result"]
    assert [send(client, "q1", "a")["result"], send(client, "q2", "b")["result"]] == [first] * 2
    gate.release()
    client.finish(first["turn"]["id"])

    client = restart()
    client.call("thread/resume", threadId=thread)
    assert send(client, "q1", "a")["result"] == send(client, "q2", "b")["result"] == steered
    assert send(client, "other", "a")["error"]["data"]["reason"] == "clientMessageConflict"
    client.run_turn(thread, "q3")
    assert model.last.dialogue("q1", "q2", "q3", "other") == ["q1", "q2", "q3"]
    assert [w for w in spoken(client.turns(thread)[0]["items"]) if w != "ok"] == ["q1", "q2"]


def test_nothing_falls_between_a_first_page_of_turns_and_the_deltas_after_it(launch, model):
    server = launch("ws")
    owner, *joiners = (server.connect(experimentalApi=True) for _ in range(11))
    thread, words = owner.start_thread(), [f"{number} " for number in range(400)]
    opening, *deltas, closing = say(*words)
    gates = [model.gate() for _ in joiners]
    bursts = [[*deltas[n * 40 : n * 40 + 40], gate] for n, gate in enumerate(gates)]
    model.script([opening, *itertools.chain(*bursts), closing])
    turn = owner.start_turn(thread)
    owner.wait("item/agentMessage/delta")
    wish = {"threadId": thread, "excludeTurns": True, "initialTurnsPage": {"itemsView": "full"}}
    pages = []
    for joiner, gate in zip(joiners, gates, strict=True):
        resume = joiner.post("thread/resume", wish)
        gate.release()
        pages.append(joiner.response(resume)["result"]["initialTurnsPage"]["data"])
    owner.finish(turn)
    for joiner, (live,) in zip(joiners, pages, strict=True):
        joiner.sync()
        later = [p["delta"] for p in joiner.seen("item/agentMessage/delta")]
        assert "".join([live["items"][-1]["text"], *later]) == "".join(words)


def test_input_sent_right_behind_a_resume_keeps_its_order(client, thread, restart):
    client.run_turn(thread, "first")
    client = restart()
    sent = [client.post("thread/resume", {"threadId": thread})]
    sent += [client.post("turn/start", {"threadId": thread, "input": text(w)}) for w in "abcdef"]
    assert all("result" in client.response(each) for each in sent)
    said = [word for turn in client.turns(thread) for word in spoken(turn["items"])]
    assert [word for word in said if word != "ok"] == ["first", *"abcdef"]


def test_a_client_of_both_parent_and_child_catches_up_once(launch, model):
    server = launch("ws")
    leaver = server.connect(treadlePositions=True)
    parent, gate = Parent(leaver, model), model.hold(say("the child's answer"), when="task")
    child = parent.spawn("task")
    gate.wait_reached()
    leaver.call("thread/resume", threadId=child)
    gate.release()
    leaver.wait("turn/completed", threadId=child)
    marks = [message["treadle"] for message in leaver.log if "treadle" in message]
    leaver.close()  # it has missed nothing

    returner = server.connect(treadlePositions=True)
    for thread, position in {mark["threadId"]: mark["position"] for mark in marks}.items():
        returner.call("thread/resume", threadId=thread, treadleAfter=position)
    returner.sync()
    assert [message["method"] for message in returner.log if "treadle" in message] == []
