"""`treadle explain`: a plain answer to each question that a thread's status can raise."""

import argparse
from collections.abc import Iterator

from treadle.cli import endings, format_items
from treadle.cli.client import Object, connect
from treadle.cli.format_items import short
from treadle.cli.layout import clock, counted, duration, one_line, paragraph, table, tree
from treadle.cli.status import drain_sentence
from treadle.cli.terminal import Piece, Styled, say, say_json

STATUS_NOTIFICATION = "thread/status/changed"
_AWAITED = {
    "model": "A response from the model {}",
    "retry": "The pause before retrying the model ({})",
    "command": "The command with process id {}",
    "tool": "The tool {}",
    "agents": "The sub-agents {}",
    "store": "The store",
    "hook": "A {} hook",
}


def explain(arguments: argparse.Namespace) -> None:
    with connect(arguments) as client:
        report = client.call("treadle/explain", thread=arguments.thread, tasks=arguments.tasks)
    if arguments.json:
        say_json(report)
    else:
        draw(report)


def draw(report: Object) -> None:
    say("Thread ", Styled(report["id"], "cyan"), " is ", format_items.status_of(report["status"]))
    if "transitions" not in report:
        for fact in _while_not_loaded(report):
            paragraph(fact)
        return
    for question, answer in (
        ("What is it waiting for?", _waiting),
        ("Has it a goal or a queue?", _agenda),
        ("Is a flag lingering?", _flags),
        ("Is there an error?", _error),
        ("Do its statuses agree?", _agreement),
        ("Who is told of its status?", _audience),
        ("Why is it still loaded?", _loading),
        ("Is the daemon stopping?", _stopping),
    ):
        if sentences := list(answer(report)):
            say("\n", Styled(question, "bold"))
        for sentence in sentences:
            paragraph(sentence)
    say("\n", Styled("Recent transitions", "bold"))
    table((), [_transition(each) for each in report["transitions"]], indent="  ")
    if report.get("tasks"):
        say("\n", Styled("Tasks", "bold"))
        for branch, task in tree([report["tasks"]], lambda task: task["children"]):
            say(f"  {branch}{task['name']}  ", Styled(task["at"] or "", "dim"))


def _while_not_loaded(report: Object) -> Iterator[str]:
    if report["ownerPid"]:
        yield f"Another treadle process, with pid {report['ownerPid']}, has it loaded."
    else:
        yield "It is archived." if report["archived"] else "It is stored, and can be resumed."
    if ending := report["lastEnding"]:
        error = f": {ending['error']['message']}" if ending["error"] else "."
        yield f"Its last turn, {short(ending['turnId'])}, ended as {ending['status']}{error}"
    yield from _agenda(report)
    if report["drain"]:
        yield drain_sentence(report["drain"])


def _since(report: Object, unix_seconds: float) -> str:
    return f"since {clock(unix_seconds)} ({duration(report['now'] - unix_seconds)})"


def _waiting(report: Object) -> Iterator[Piece]:
    if not report["turnId"]:
        yield "Nothing: no turn is running."
    else:
        yield f"Turn {short(report['turnId'])} has run {_since(report, report['turnStartedAt'])}."
    for wait in report["waits"]:
        since = _since(report, wait["since"])
        if request := wait["request"]:
            name = short(request["id"])
            kind = {"approval": "approval", "userInput": "question"}.get(wait["kind"], "tool call")
            about = one_line(format_items.gist(request))
            yield Styled(f"An answer to {kind} {name}, {since}: {about}", "yellow")
            approve = f"`treadle approve {name}` or " if kind == "approval" else "a client, or "
            yield f"Answer with {approve}`treadle deny {name}`."
        else:
            detail = f": {format_items.as_typed(wait['detail'])}" if wait["detail"] else "."
            awaited = _AWAITED.get(wait["kind"], "The request {}").format(wait["subject"])
            yield Styled(f"{awaited}, {since}{detail}", "yellow")
            if wait["kind"] == "model" and not report["firstOutputAtMs"]:
                yield "The model has sent nothing in this turn yet."
    if queued := report["queuedSubmissions"]:
        yield f"Queued behind it: {counted(queued, 'submission')}."
    if report["storeFailure"]:
        yield Styled(f"History cannot be saved: {report['storeFailure']}", "red")


def _agenda(report: Object) -> Iterator[str]:
    if goal := report.get("goal"):  # a daemon may be older than this command
        yield f"Its goal is {goal['status']}: {goal['objective']}"
        if goal["treadleReason"]:
            yield f"The reason: {goal['treadleReason']}"
        budget = f" of {goal['tokenBudget']:,}" if goal["tokenBudget"] else ""
        spent = f"{goal['tokensUsed']:,}{budget} uncached tokens"
        yield f"The goal has taken {spent} and {duration(goal['timeUsedSeconds'])}."
        if goal["status"] not in ("active", "complete"):
            yield endings.how_to_resume_goal(report["id"])
    if queued := report.get("queued"):
        yield f"Its queue has {counted(queued, 'prompt')}."
        if report.get("queueHeld"):
            yield "An interrupt or the daily limit holds it, until the thread gets a prompt."


def _flags(report: Object) -> Iterator[str]:
    if not report["guards"]:
        yield "No flag is up."
    for guard in report["guards"]:
        state = (
            "was answered: its release was scheduled, and has not run yet"
            if guard["releaseScheduled"]
            else "is unanswered, so no release is scheduled"
        )
        yield f"{guard['flag']} is held by request {short(guard['id'])}, which {state}."
    released = [each for each in report["transitions"] if each["cause"] == "guard_released"]
    for each in released[-1:]:
        request, moment = short(each["requestId"]), clock(each["atMs"] / 1000)
        yield f"The release for request {request} was scheduled, and ran at {moment}."


def _error(report: Object) -> Iterator[Piece]:
    if report["error"] is None:
        yield "No."
        return
    yield Styled(report["error"], "red")
    errors = [each["atMs"] for each in report["transitions"] if each["cause"] == "error"]
    moment = f" at {clock(errors[-1] / 1000)}" if errors else ""
    yield f"That set systemError{moment}, and no turn has started since. The next one clears it."


def _agreement(report: Object) -> Iterator[str]:
    watched, shown = (
        format_items.status_of(report[key]).text for key in ("watchedStatus", "status")
    )
    turn = "yes" if report["liveTurn"] else "none"
    yield f"Watched status: {watched}. AgentStatus: {report['agentStatus']}. Live turn: {turn}."
    if watched == shown:
        yield "Yes: reads and lists show what notifications last said."
    else:
        yield f"No: notifications last said {watched}, which reads and lists correct to {shown}."


def _audience(report: Object) -> Iterator[str]:
    if not report["clients"]:
        yield "No other client is connected."
    for client in report["clients"]:
        who = f"Client {client['id']}"
        if client["name"] is None:
            yield f"{who} is told nothing: it has not sent initialize."
            continue
        told = "is not told" if STATUS_NOTIFICATION in client["optedOut"] else "is told"
        notes = ["subscribed" if client["subscribed"] else "not subscribed"]
        notes += [f"opted out of {', '.join(client['optedOut'])}"] if client["optedOut"] else []
        notes += (
            [f"{counted(client['unsentBytes'], 'byte')} unsent"] if client["unsentBytes"] else []
        )
        yield f"{who} ({client['name']}) {told}: {'; '.join(notes)}."
    if sent := [each["atMs"] for each in report["transitions"] if each["notified"]]:
        yield f"The status has not changed since the notification at {clock(sent[-1] / 1000)}."
    else:
        yield "The status has not changed, so there was no notification to send."


def _loading(report: Object) -> Iterator[str]:
    idle = report["idle"]
    yield f"Because {report['loadedBecause']}."
    for each in report.get("backgroundCommands", ()):
        command = one_line(format_items.as_typed(each["command"]))
        yield f"A background command has run {_since(report, each['since'])}: {command}"
    for condition, key in (
        ("no subscriber", "unsubscribedSinceMs"),
        ("no activity", "inactiveSinceMs"),
    ):
        if idle[key]:
            yield f"It has had {condition} {_since(report, idle[key] / 1000)}."
    if idle["lastDeferredAtMs"]:
        moment = clock(idle["lastDeferredAtMs"] / 1000)
        yield f"The recheck at {moment} deferred the unload: {idle['lastDeferredBecause']}."
    if deadline := report["unloadAt"]:
        yield (
            f"It is due to unload at {clock(deadline)}, in {duration(deadline - report['now'])}. "
            f"`treadle unload {short(report['id'])}` does so now."
        )


def _stopping(report: Object) -> Iterator[Piece]:
    yield Styled(drain_sentence(report["drain"]), "yellow") if report["drain"] else "No."


def _transition(transition: Object) -> list[Piece]:
    request = f" {short(transition['requestId'])}" if transition["requestId"] else ""
    return [
        Styled(clock(transition["atMs"] / 1000), "dim"),
        transition["cause"] + request,
        format_items.status_of(transition["status"]),
        Styled("notified" if transition["notified"] else "silent", "dim"),
    ]
