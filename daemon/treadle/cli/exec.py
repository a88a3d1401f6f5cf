"""`treadle exec`: one unattended turn, with the options, events and statuses of `codex exec`."""

import argparse
import os
import signal
from pathlib import Path
from typing import NamedTuple

from treadle.cli import endings, inputs, terminal, turns
from treadle.cli.client import Client, Object
from treadle.cli.daemons import Private
from treadle.cli.exec_events import Events
from treadle.cli.prompts import STDIN
from treadle.cli.screen import Screen
from treadle.cli.terminal import BAD_USAGE, Failure, Styled, remark, say, say_json
from treadle.cli.watch import Watch

KEY_VARIABLE = "CODEX_API_KEY"
_OPTIONS_OF = {"resume": ("last", "all"), "review": ("uncommitted", "base", "commit", "title")}


class _Request(NamedTuple):
    action: str  # resume, fork or review; empty for a new thread's first prompt
    thread: str | None
    prompt: str | None


def exec_(arguments: argparse.Namespace) -> int:
    request = _request(arguments)
    terminal.choose_colour(arguments.color)
    _check(arguments)
    method, params = _turn_for(arguments, request)
    _set_flags(arguments)
    with turns.connected(arguments, private=_private(arguments), may_ask=False) as client:
        opened = _open(client, arguments, request)
        watch = Watch(client, opened["thread"]["id"])
        if method is None:
            _announce(arguments, watch)
            return 0
        # `untrusted` stays, since under `never` its commands would run without being asked about.
        if opened["approvalPolicy"] == "on-request" and not arguments.approve_for_me:
            params["approvalPolicy"] = "never"
        with (
            turns.undone_if_refused(client, arguments, watch.thread_id),
            watch.interrupting_on(signal.SIGINT, signal.SIGTERM),
        ):
            turn_id = client.call(method, threadId=watch.thread_id, **params)["turn"]["id"]
            turn, answer = _see_through(arguments, watch, turn_id)
    if turn["status"] != "completed":
        raise Failure(turn["error"]["message"] if turn["error"] else "interrupted")
    if answer and not arguments.json:
        say(answer)
    if path := arguments.output_last_message:
        try:
            Path(path).expanduser().write_text(answer, "utf-8", "replace")
        except OSError as error:
            raise Failure(f"cannot write {path}: {error.strerror}") from None
    return 0


def _request(arguments: argparse.Namespace) -> _Request:
    words, action, thread = list(arguments.words), "", None
    if words and words[0] in ("resume", "fork", "review"):
        action = words.pop(0)
    words += arguments.literal_words
    for owner, names in _OPTIONS_OF.items():
        if action != owner and (given := [name for name in names if getattr(arguments, name)]):
            raise Failure(f"--{given[0]} goes with `treadle exec {owner}`", BAD_USAGE)
    if action in ("resume", "fork") and not arguments.last:
        if not words:
            raise Failure(f"`treadle exec {action}` needs a thread's id or name", BAD_USAGE)
        thread = words.pop(0)
    if len(words) > 1:
        raise Failure(f"unexpected {words[1]!r}; put the prompt in quotes", BAD_USAGE)
    return _Request(action, thread, words[0] if words else None)


def _check(arguments: argparse.Namespace) -> None:
    directory = Path(inputs.absolute(arguments.cd or "."))
    for folder in (str(directory), *map(inputs.absolute, arguments.add_dir)):
        if not os.path.isdir(folder):
            raise Failure(f"there is no directory {folder}")
    folders = (directory.resolve(), *directory.resolve().parents)
    in_git = any(os.path.exists(folder / ".git") for folder in folders)
    if not (in_git or arguments.skip_git_repo_check or arguments.bypass):
        raise Failure(
            f"{directory} is not in a Git repository, so edits could not be undone; "
            "give --skip-git-repo-check to run there"
        )
    if (path := arguments.output_last_message) and not Path(inputs.absolute(path)).parent.is_dir():
        raise Failure(f"cannot write {path}: its directory does not exist")


def _turn_for(arguments: argparse.Namespace, request: _Request) -> tuple[str | None, Object]:
    """The method that starts the turn, and its params. A fork need not have a turn."""
    prompt = request.prompt
    if request.action == "review":
        if arguments.image or arguments.output_schema:
            raise Failure("a review takes neither --image nor --output-schema", BAD_USAGE)
        return "review/start", {"target": _review_target(arguments, prompt)}
    if request.action == "fork" and prompt is None and not inputs.has_unread_input():
        return None, {}
    schema = arguments.output_schema and inputs.read_schema(arguments.output_schema)
    if prompt == "-" or not os.isatty(STDIN):
        prompt = inputs.prompt_with_input(prompt)
    if prompt is None:
        raise Failure("give a PROMPT, or pipe one to standard input")
    return "turn/start", {
        "input": inputs.turn_input(prompt, arguments.image),
        "outputSchema": schema,
    }


def _review_target(arguments: argparse.Namespace, prompt: str | None) -> Object:
    targets: list[Object] = []
    if arguments.uncommitted:
        targets.append({"type": "uncommittedChanges"})
    if arguments.base:
        targets.append({"type": "baseBranch", "branch": arguments.base})
    if arguments.commit:
        targets.append({"type": "commit", "sha": arguments.commit, "title": arguments.title})
    if prompt is not None:
        text = inputs.prompt_with_input(prompt) if prompt == "-" else prompt
        targets.append({"type": "custom", "instructions": text})
    if len(targets) != 1:
        raise Failure(
            "a review needs exactly one of --uncommitted, --base, --commit and a PROMPT",
            BAD_USAGE if targets else endings.FAILED,
        )
    return targets[0]


def _set_flags(arguments: argparse.Namespace) -> None:
    turns.set_flags(
        arguments,
        profile=arguments.profile,
        model=arguments.model,
        model_provider=arguments.local_provider or ("ollama" if arguments.oss else None),
        sandbox_mode=arguments.sandbox,
    )
    if arguments.bypass:
        turns.set_flags(arguments, sandbox_mode="danger-full-access", approval_policy="never")
    elif arguments.approve_for_me:
        turns.set_flags(
            arguments,
            sandbox_mode=arguments.sandbox or "workspace-write",
            approval_policy="on-request",
            approvals_reviewer="auto_review",
        )
    if arguments.cyber_access_program:
        terminal.warn_once("--cyber-access-program has no effect here")


def _private(arguments: argparse.Namespace) -> Private | None:
    given = {
        KEY_VARIABLE: os.environ.get(KEY_VARIABLE, "").strip() or None,
        "--ignore-user-config": arguments.ignore_user_config,
        "--ignore-rules": arguments.ignore_rules,
        "--dangerously-bypass-hook-trust": arguments.dangerously_bypass_hook_trust,
    }
    wanted = Private._make(given.values())
    if any(wanted) and arguments.connect:
        cause = next(name for name, value in given.items() if value)
        raise Failure(f"{cause} cannot apply to the daemon of --connect; leave one of them out")
    return wanted if any(wanted) else None


def _open(client: Client, arguments: argparse.Namespace, request: _Request) -> Object:
    thread = request.thread
    if arguments.last:
        thread = turns.latest_thread(client, None if arguments.all else arguments.cd or ".")
    opened = turns.open_thread(
        client,
        arguments,
        thread,
        # To go on with a thread and store nothing is to go on with a passing copy of it.
        fork=request.action == "fork" or arguments.ephemeral,
        ephemeral=arguments.ephemeral,
        threadSource=arguments.thread_source,
        treadleSource="exec",
        runtimeWorkspaceRoots=[inputs.absolute(each) for each in arguments.add_dir],
    )
    if arguments.add_dir and opened["sandbox"]["type"] == "readOnly":
        terminal.warn_once("--add-dir has no effect in a read-only sandbox")
    return opened


def _announce(arguments: argparse.Namespace, watch: Watch) -> None:
    if arguments.json:
        say_json({"type": "thread.started", "thread_id": watch.thread_id})
    else:
        remark(Styled(f"thread {watch.thread_id}", "dim"))


def _see_through(arguments: argparse.Namespace, watch: Watch, turn_id: str) -> turns.Ended:
    _announce(arguments, watch)
    screen = Screen(watch, answers=False)
    if not arguments.json:
        return turns.see_through(watch, turn_id, screen, may_ask=False)
    events = Events()
    say_json({"type": "turn.started"})
    ended = turns.see_through(watch, turn_id, screen, events.observe, may_ask=False)
    events.end(ended.turn)
    return ended
