"""The command line. Each command imports what it needs only once it has been chosen."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from treadle import PROTOCOL_VERSION, __version__
from treadle.cli import startup
from treadle.cli.terminal import Failure, remark

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler: TypeAlias = Callable[[argparse.Namespace], int | None]


def main() -> int:
    arguments = _parser().parse_args()
    arguments.config = [*arguments.early_config, *getattr(arguments, "config", ())]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(arguments.handler(arguments) or 0)
    except Failure as failure:
        return fail(str(failure))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As in `treadle threads | head`. Python would report it once more on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle", description="A local daemon that hosts coding-agent threads."
    )
    version = f"treadle {__version__} (Codex app-server protocol {PROTOCOL_VERSION})"
    parser.add_argument("--version", action="version", version=version)
    _add_config(parser, "early_config")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, is_service, summary in (
        ("serve", True, "run the daemon as a service, by default on a unix socket"),
        ("app-server", False, "run the daemon as Codex's clients launch it, by default on stdio"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=_serve, is_service=is_service)
        _add_config(command, "config")
        command.add_argument(
            "--listen",
            action="append",
            default=[],
            metavar="URL",
            help="stdio://, unix://[PATH] or ws://HOST:PORT; sockets may be repeated",
        )
        command.add_argument(
            "--ws-auth", choices=["capability-token"], help="guard ws:// listeners"
        )
        command.add_argument("--ws-token-file", type=Path, metavar="PATH", help="holds the token")
    _add_run(commands)
    _add_operator_commands(commands)
    _add_storage(commands)
    return parser


def _add_run(commands: Commands) -> None:
    run = _add_client(commands, "run", "run.run", "run one turn, and stream its answer")
    run.add_argument("prompt", nargs="?", metavar="PROMPT")
    run.add_argument("--shell", metavar="CMD", help="run a shell command in place of a prompt")
    run.add_argument("--thread", metavar="ID", help="go on with this thread")
    _add_config(run, "config")


def _add_storage(commands: Commands) -> None:
    def add(name: str, function: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=lambda arguments: _imported(f"storage.{function}")(arguments))
        output = command.add_mutually_exclusive_group()
        output.add_argument("--json", action="store_true", help="print JSON")
        if name == "export":
            output.add_argument("--markdown", action="store_true", help="print a document to read")
        return command

    add("import", "import_", "bring in threads from Codex, or from an export").add_argument(
        "path", nargs="?", metavar="PATH", help="a file or a folder (default: Codex's sessions)"
    )
    add("export", "export", "print a thread and its sub-agents as JSON lines").add_argument(
        "thread", metavar="THREAD", help="its id, or how that begins or ends"
    )
    add("check", "check", "look for damage in the store")
    add("backup", "backup", "copy the store, even while a daemon runs").add_argument(
        "path", metavar="PATH", help="a file that does not exist yet"
    )
    prune = add("prune", "prune", "delete old threads, and free their space")
    prune.add_argument("--older-than", required=True, metavar="AGE", help="such as 90d or 12h")
    prune.add_argument("--dry-run", action="store_true", help="only say what would go")


def _add_operator_commands(commands: Commands) -> None:
    def add(name: str, module: str, summary: str, target: str = "") -> argparse.ArgumentParser:
        command = _add_client(commands, name, f"{module}.{name}", summary)
        if target:
            metavar = "THREAD" if target == "thread" else "ID"
            command.add_argument(target, metavar=metavar, help="an id, or its beginning or end")
        return command

    status = add("status", "status", "list loaded threads, and what each waits for")
    status.add_argument("--watch", action="store_true", help="refresh every second")
    explain = add("explain", "explain", "say why a thread is as it is", "thread")
    explain.add_argument("--tasks", action="store_true", help="add its live task tree")
    add("approvals", "actions", "list the requests that wait for approval")
    add("approve", "actions", "allow one request", "request")
    add("deny", "actions", "refuse one request", "request")
    threads = add("threads", "history", "list stored threads, the latest first")
    threads.add_argument(
        "-n", dest="limit", type=_count, default=20, metavar="COUNT", help="default: 20"
    )
    add("show", "history", "print a conversation, and where each turn's time went", "thread")
    add("interrupt", "actions", "stop a thread's turn, and its sub-agents'", "thread")
    add("unload", "actions", "unload an idle thread now", "thread")
    logs = add("logs", "logs", "print the log, from the journal or the log file")
    logs.add_argument("--thread", metavar="ID", help="only this thread's lines")
    logs.add_argument("-f", "--follow", action="store_true", help="go on with new lines")
    logs.add_argument(
        "-n", dest="lines", type=_count, default=1000, metavar="COUNT", help="default: 1000"
    )
    logs.add_argument("--file", type=Path, metavar="PATH", help="read this JSON-lines file")
    add("doctor", "doctor", "check settings, provider, sandbox, store and units")
    attach = add("attach", "attach", "serve the running daemon on standard input and output")
    _add_config(attach, "config")


def _count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise argparse.ArgumentTypeError(f"must be a whole number below a billion, not {text!r}")
    return int(text)


def _add_client(
    commands: Commands, name: str, function: str, summary: str
) -> argparse.ArgumentParser:
    """`function` is named within `treadle.cli`."""
    command = commands.add_parser(name, help=summary, description=summary)
    command.set_defaults(handler=lambda arguments: _imported(function)(arguments))
    command.add_argument(
        "--connect", metavar="URL", help="unix://PATH or ws://HOST:PORT (default: the service)"
    )
    command.add_argument(
        "--ws-token-file", type=Path, metavar="PATH", help="holds the token of a ws:// listener"
    )
    command.add_argument("--json", action="store_true", help="print JSON")
    return command


def _imported(function: str) -> Handler:
    module, name = function.split(".")
    found: Handler = getattr(importlib.import_module(f"treadle.cli.{module}"), name)
    return found


def _add_config(parser: argparse.ArgumentParser, destination: str) -> None:
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        dest=destination,
        metavar="KEY=VALUE",
        help="override a setting; the value is TOML",
    )


def _serve(arguments: argparse.Namespace) -> int | None:
    on_stdio = not arguments.is_service and arguments.listen in ([], ["stdio://"])
    if on_stdio and os.environ.get("TREADLE_ATTACH") == "1":
        arguments.connect = None
        return _imported("attach.attach")(arguments)
    if bool(arguments.ws_auth) != bool(arguments.ws_token_file):
        return fail("--ws-auth capability-token and --ws-token-file go together")

    with startup.importing():
        from treadle.service import main as service
    from treadle.rpc.transports.addresses import STDIO, AddressError
    from treadle.store.schema import UnusableStore
    from treadle_config.errors import SettingsError
    from treadle_core.values.errors import first_in

    urls = arguments.listen or ([] if arguments.is_service else [STDIO])
    status = 0
    try:
        service.main(
            arguments.config, urls, arguments.ws_token_file, is_service=arguments.is_service
        )
    except* (SettingsError, AddressError, UnusableStore) as problems:
        status = fail(str(first_in(problems)))
    return status


def fail(problem: str) -> int:
    remark(f"treadle: {problem}")
    return 1
