"""What `run` and `exec` share: choosing a thread, and seeing a turn through."""

import argparse
import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from treadle.cli import endings
from treadle.cli.client import Client, Object, own_surroundings
from treadle.cli.connect import dial
from treadle.cli.daemons import Private, some_daemon
from treadle.cli.format_items import short
from treadle.cli.inputs import absolute
from treadle.cli.prompts import HAD_TERMINAL, Questions
from treadle.cli.screen import Screen
from treadle.cli.terminal import Failure, warn_once
from treadle.cli.watch import Watch
from treadle_config.folders import Folders

_ROOT_SOURCES = ("cli", "vscode", "exec", "appServer", "unknown")


class Ended(NamedTuple):
    turn: Object
    answer: str  # its last message


def set_flags(arguments: argparse.Namespace, **settings: str | None) -> None:
    """Options that are short for a `--config`, over which they win."""
    arguments.config += [
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in settings.items()
        if value is not None
    ]


@contextlib.contextmanager
def connected(
    arguments: argparse.Namespace,
    *,
    private: Private | None = None,
    may_ask: bool = True,
    must_outlive: bool = False,
) -> Iterator[Client]:
    """Work that `must_outlive` this command cannot be given to a daemon in its own process."""
    surroundings = own_surroundings(arguments.config)
    if arguments.cd is not None and _is_missing(arguments, absolute(arguments.cd)):
        raise Failure(f"there is no directory {absolute(arguments.cd)}")
    url, token_file = arguments.connect, arguments.ws_token_file
    with dial(url, token_file) if must_outlive else some_daemon(arguments, private) as daemon:
        client = Client(
            daemon,
            experimentalApi=True,
            optOutNotificationMethods=["thread/settings/updated"],
            treadleUnattended=not (may_ask and HAD_TERMINAL),
            **surroundings,
        )
        if arguments.config:
            with contextlib.suppress(Failure):  # a daemon may be older than this command
                ignored = client.call("treadle/ignoredFlags", flags=arguments.config)
                for warning in ignored["warnings"]:
                    warn_once(warning)
        yield client


def latest_thread(client: Client, directory: str | None) -> str:
    """In that directory, or with None in any."""
    cwds = None if directory is None else _standing_for(absolute(directory))
    page = client.call(
        "thread/list", cwd=cwds, sourceKinds=_ROOT_SOURCES, sortKey="updated_at", limit=1
    )
    if not page["data"]:
        raise Failure(f"there is no thread{f' in {cwds[0]}' if cwds else ''} to go on with")
    return str(page["data"][0]["id"])


def _standing_for(directory: str) -> list[str]:
    return [directory, os.path.realpath(directory), *_worktrees_from(directory)]


def _worktrees_from(directory: str) -> list[str]:
    if not os.path.isdir((folders := Folders.locate(os.environ)).worktrees):
        return []
    from treadle.changes import worktrees  # slow to import

    return worktrees.cwds_for(folders, directory)


def open_thread(
    client: Client,
    arguments: argparse.Namespace,
    thread: str | None,
    *,
    fork: bool = False,
    **params: object,
) -> Object:
    """Start one, or resume or fork the one that is named. Returns the protocol's result."""
    if arguments.cd is not None:
        params["cwd"] = absolute(arguments.cd)
    if arguments.worktree:
        if thread is not None:
            raise Failure("--worktree is for a new thread; one that has a worktree stays in it")
        from treadle.cli import new_worktree  # slow to import

        return new_worktree.start_thread(client, arguments, params)
    if thread is None:
        return client.call("thread/start", **params)
    params["threadId"] = client.call("treadle/resolve", thread=thread)["threadId"]

    def own_cwd() -> str:
        return str(client.call("thread/read", threadId=params["threadId"])["thread"]["cwd"])

    if arguments.cd is None:
        if _is_missing(arguments, cwd := own_cwd()):
            raise Failure(
                f"the thread's directory, {cwd}, no longer exists; choose another with -C DIR"
            )
    elif (worktrees := _worktrees_from(absolute(arguments.cd))) and own_cwd() in worktrees:
        del params["cwd"]  # to name where it was started from is not to ask it out of its worktree
    method = "thread/fork" if fork else "thread/resume"
    return client.call(method, excludeTurns=True, treadleInsist=True, **params)


@contextlib.contextmanager
def undone_if_refused(
    client: Client, arguments: argparse.Namespace, thread_id: str
) -> Iterator[None]:
    """A new worktree whose thread never began work goes, so that the command can be run again."""
    try:
        yield
    except Failure:
        if arguments.worktree:
            from treadle.cli import new_worktree  # slow to import

            new_worktree.drop_if_unused(client, thread_id)
        raise


def name_thread(client: Client, thread_id: str, name: str) -> None:
    client.call("thread/name/set", threadId=thread_id, name=name)
    try:
        client.call("treadle/resolve", thread=name)
    except Failure:
        warn_once(f"another thread has that name too, so call this one {short(thread_id)}")


def see_through(
    watch: Watch,
    turn_id: str,
    screen: Screen,
    observe: Callable[[str, Object], None] = lambda method, params: None,
    *,
    may_ask: bool = True,
    has_begun: bool = False,
) -> Ended:
    """`observe` is given the turn's notifications, as is the screen."""
    questions = Questions(watch.client, screen.end_line, turn_id, may_ask=may_ask)
    if has_begun:
        questions.attend()
    answer, leftovers = "", Leftovers(watch)
    notifications = watch.notifications(questions)
    try:
        while True:
            method, params = next(notifications)
            screen.hear(method, params)
            is_own = not watch.speaker(params)
            # The prompt may have waited behind a review, whose report is not its answer.
            if is_own and params.get("turnId") not in (None, turn_id):
                continue
            screen.show(method, params)
            if not is_own:
                continue
            observe(method, params)
            leftovers.observe(method, params)
            if method == "item/completed" and params["item"]["type"] == "agentMessage":
                answer = params["item"]["text"]
            elif method == "turn/completed" and params["turn"]["id"] == turn_id:
                if endings.of_turn(params["turn"]).status == endings.LIMIT_MET:
                    leftovers.stop()
                return Ended(params["turn"], answer)
    finally:
        screen.end_line()


class Leftovers:
    """The sub-agents and background commands that turns leave behind."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._items: set[str] = set()

    def observe(self, method: str, params: Object) -> None:
        if method == "item/started":
            self._items.add(params["item"]["id"])

    def stop(self) -> None:
        self._watch.interrupt()
        client, thread_id = self._watch.client, self._watch.thread_id
        for each in client.call("thread/backgroundTerminals/list", threadId=thread_id)["data"]:
            if each["itemId"] in self._items:
                client.call(
                    "thread/backgroundTerminals/terminate",
                    threadId=thread_id,
                    processId=each["processId"],
                )


def _is_missing(arguments: argparse.Namespace, directory: str) -> bool:
    may_be_elsewhere = (arguments.connect or "").startswith("ws://")
    return not (may_be_elsewhere or os.path.isdir(directory))
