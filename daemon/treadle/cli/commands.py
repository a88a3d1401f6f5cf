"""Every command, grouped as `--help` shows them, with its options.

To add one, write its handler in a module of its own and give it a row in `GROUPS`. That module is
imported only once the command has been chosen, so nothing here may be slow to import.
"""

from collections.abc import Sequence
from typing import NamedTuple

from treadle.cli import own_options as own
from treadle.cli import run_options
from treadle.cli.options import Adder, add_client, add_config, add_connection, add_json, add_thread


class Command(NamedTuple):
    name: str
    summary: str
    handler: str  # MODULE.FUNCTION, within `treadle.cli`
    options: Sequence[Adder] = ()
    examples: Sequence[str] = ()


EXAMPLES = (
    'treadle run "Why does the build fail?"',
    'treadle run --last -s workspace-write --max-cost 2 "Fix it"',
    'git diff | treadle run --stdin "Review this"',
    'treadle run --detach --worktree --max-cost 5 --goal "Make the tests pass"',
    "treadle threads --here --since 12h",
)

GROUPS: dict[str, Sequence[Command]] = {
    "Give an agent work": (
        Command(
            "run",
            "run a prompt or a goal, and stream the answer",
            "run.run",
            [run_options.add_run, add_config, add_client],
            [
                'treadle run --name tax -s workspace-write --timeout 30m "Fix the tax tests"',
                'treadle run --thread tax "Now add a test for refunds"',
                'treadle run --detach --worktree --max-cost 5 --goal "Make the tax tests pass"',
                'git diff | treadle run --stdin --output-schema verdict.json "Review this"',
            ],
        ),
        Command(
            "exec",
            "run one turn unattended, as `codex exec` does",
            "exec.exec_",
            [run_options.add_exec, add_config, add_connection],
            [
                'treadle exec --json -s workspace-write "Fix the build"',
                'treadle exec resume --last "Now run the tests"',
                "treadle exec review --base main",
            ],
        ),
        Command(
            "schedule",
            "have systemd start a detached run at set times",
            "schedule.schedule",
            [run_options.add_schedule, add_config, add_client],
            [
                'treadle schedule add deps --calendar "Mon..Fri 02:00" "Look for old packages"',
                "treadle schedule list",
                "treadle schedule remove deps",
            ],
        ),
    ),
    "Watch and steer it": (
        Command(
            "follow",
            "catch up with a thread, stream it, and answer its requests",
            "follow.follow",
            [add_thread, add_client],
        ),
        Command(
            "wait",
            "return once threads have nothing more to do",
            "follow.wait",
            [own.add_threads, add_client],
            ["treadle wait tax docs && make test"],
        ),
        Command(
            "status",
            "list loaded threads, and what each waits for",
            "status.status",
            [own.add_status, add_client],
        ),
        Command(
            "explain",
            "say why a thread is as it is",
            "explain.explain",
            [add_thread, own.add_explain, add_client],
        ),
        Command(
            "approvals",
            "list the requests that wait for approval",
            "actions.approvals",
            [add_client],
        ),
        Command("approve", "allow one request", "actions.approve", [own.add_request, add_client]),
        Command("deny", "refuse one request", "actions.deny", [own.add_request, add_client]),
        Command(
            "interrupt",
            "stop a thread and its sub-agents, and pause its goal",
            "actions.interrupt",
            [add_thread, add_client],
        ),
    ),
    "Review what it changed": (
        Command(
            "diff",
            "print a thread's changes to files, as a patch",
            "changes.diff",
            [add_thread, own.add_diff, add_json],
            ["treadle diff tax --stat", "treadle diff tax --turn 2 > second.patch"],
        ),
        Command(
            "undo",
            "take back the last turn's changes to files, or the last undo",
            "changes.undo",
            [add_thread, own.add_undo, add_json],
        ),
        Command(
            "apply",
            "bring a worktree's changes into your checkout",
            "worktrees.apply",
            [add_thread, add_json],
        ),
        Command(
            "discard",
            "remove a thread's worktree and its branch",
            "worktrees.discard",
            [add_thread, own.add_discard, add_json],
        ),
        Command("worktrees", "list worktrees, with size and state", "worktrees.list_", [add_json]),
    ),
    "Find and arrange threads": (
        Command(
            "threads",
            "list threads, with their outcomes, changes and costs",
            "overview.threads",
            [own.add_here, own.add_since, own.add_limit, add_client],
            ["treadle threads --here --since 12h"],
        ),
        Command(
            "show",
            "print a conversation, and where each turn's time went",
            "history.show",
            [add_thread, add_client],
        ),
        Command(
            "search",
            "find threads by what was said in them",
            "history.search",
            [own.add_search, own.add_limit, add_client],
            ['treadle search refund "rounding error"'],
        ),
        Command(
            "cost",
            "add up tokens and cost, by day, model and thread",
            "cost.cost",
            [own.add_since, add_client],
            ["treadle cost --since 7d"],
        ),
        Command(
            "rename", "name a thread", "editing.rename", [add_thread, own.add_name, add_client]
        ),
        Command(
            "fork", "copy a thread, and print the new id", "editing.fork", [add_thread, add_client]
        ),
        Command(
            "archive", "put a thread out of sight", "editing.archive", [add_thread, add_client]
        ),
        Command("unarchive", "bring a thread back", "editing.unarchive", [add_thread, add_client]),
        Command("unload", "unload an idle thread now", "actions.unload", [add_thread, add_client]),
    ),
    "Set up and check": (
        Command(
            "trust",
            "show a project's settings, rules and hooks, and accept them",
            "trust.trust",
            [own.add_trust, add_json],
        ),
        Command(
            "prompt",
            "print the instructions and tools that a new thread here would send",
            "first_request.prompt",
            [run_options.add_thread_choices, add_config, add_client],
            ["treadle prompt -m qwen3:4b -s workspace-write"],
        ),
        Command(
            "login",
            "store an OpenAI API key",
            "login.login",
            [own.add_login, add_config, add_connection],
            ["printenv OPENAI_API_KEY | treadle login --with-api-key", "treadle login status"],
        ),
        Command("logout", "remove the stored key", "login.logout", [add_config, add_connection]),
        Command(
            "reload", "have the daemon read its settings again", "actions.reload", [add_client]
        ),
        Command(
            "completion",
            "print a shell's completion script",
            "completion.completion",
            [own.add_completion],
            ['eval "$(treadle completion bash)"'],
        ),
        Command(
            "doctor",
            "check settings, provider, sandbox, store and units",
            "doctor.doctor",
            [add_client],
        ),
        Command(
            "logs",
            "print the log, from the journal or the log file",
            "logs.logs",
            [own.add_logs, add_client],
        ),
    ),
    "Serve clients": (
        Command(
            "serve",
            "run the daemon as a service, by default on a unix socket",
            "serve.serve",
            [add_config, own.add_listeners],
        ),
        Command(
            "app-server",
            "run the daemon as Codex's clients launch it, by default on stdio",
            "serve.app_server",
            [add_config, own.add_listeners, own.add_codex_launch],
        ),
        Command(
            "attach",
            "serve the running daemon on standard input and output",
            "attach.attach",
            [add_config, add_connection, own.add_attach],
        ),
    ),
    "Look after the store": (
        Command(
            "import",
            "bring in threads from Codex, or from an export",
            "storage.import_",
            [own.add_import, add_json],
        ),
        Command(
            "export",
            "print a thread and its sub-agents as JSON lines",
            "storage.export",
            [add_thread, own.add_export],
        ),
        Command("check", "look for damage in the store", "storage.check", [add_json]),
        Command(
            "backup",
            "copy the store, even while a daemon runs",
            "storage.backup",
            [own.add_backup, add_json],
        ),
        Command(
            "prune",
            "delete old threads, and free their space",
            "storage.prune",
            [own.add_prune, add_json],
        ),
    ),
}
