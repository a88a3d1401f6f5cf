"""`--worktree`: the folder in which a new thread of `run` or `exec` is to work."""

import argparse
import contextlib
import os

import attrs

from treadle.changes import branching, worktrees
from treadle.changes.errors import ChangeError
from treadle.cli.client import Client, Object, own_surroundings
from treadle.cli.inputs import absolute
from treadle.cli.terminal import Failure, Styled, remark, warn_once
from treadle_config.folders import Folders

_SANDBOX_KEYS = ("sandbox_mode", "default_permissions", "profile")


def start_thread(client: Client, arguments: argparse.Namespace, params: Object) -> Object:
    """Like `thread/start`. If that fails, no worktree is left behind."""
    if (arguments.connect or "").startswith("ws://"):
        raise Failure("--worktree needs the daemon of this machine, and cannot go with ws://")
    folders, cwd = Folders.locate(os.environ), absolute(arguments.cd or ".")
    name = (getattr(arguments, "name", None) or "").strip() or None
    if not _sandbox_is_chosen(client, arguments, cwd):
        params = {**params, "sandbox": "workspace-write"}
    try:
        worktree, notes = branching.create(folders, cwd, name)
        try:
            opened = client.call("thread/start", **{**params, "cwd": worktree.cwd})
        except BaseException:
            worktree.remove()
            worktree.forget()
            raise
        worktree.amended(attrs.evolve(worktree.record, thread_id=opened["thread"]["id"]))
    except (ChangeError, OSError) as error:
        raise Failure(str(error)) from None
    remark(Styled(f"worktree {worktree.path}, on the branch {worktree.record.branch}", "dim"))
    for note in notes:
        warn_once(f"in the worktree, {note}")
    return opened


def drop_if_unused(client: Client, thread_id: str) -> None:
    """With its thread. If there is any doubt, both stay."""
    with contextlib.suppress(Failure, ChangeError, OSError):
        outcome = client.call("treadle/outcome", thread=thread_id)
        if outcome["working"] or outcome["turn"] or outcome["goal"]:
            return
        for worktree in worktrees.every(Folders.locate(os.environ)):
            if worktree.record.thread_id == thread_id and not worktree.unapplied():
                client.call("thread/delete", threadId=thread_id)
                worktree.remove()
                worktree.forget()
                remark(Styled("The worktree has been removed, since no work began in it.", "dim"))


def _sandbox_is_chosen(client: Client, arguments: argparse.Namespace, cwd: str) -> bool:
    """A worktree is there to be written in, so only the default is set aside for it."""
    flags = own_surroundings(arguments.config)["treadleConfig"]
    named = [flag.partition("=")[0].strip().strip("\"'") for flag in flags]
    named += client.call("config/read", cwd=cwd)["origins"].keys() - {"profile"}
    return any(key in _SANDBOX_KEYS for key in named)
