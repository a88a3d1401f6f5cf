"""The command line. Each command imports what it needs only once it has been chosen."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from treadle import PROTOCOL_VERSION, __version__, startup
from treadle.commands.terminal import Failure, remark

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
    return parser


def _add_run(commands: Commands) -> None:
    run = _add_client(commands, "run", "run.run", "run one turn, and stream its answer")
    run.add_argument("prompt", nargs="?", metavar="PROMPT")
    run.add_argument("--shell", metavar="CMD", help="run a shell command in place of a prompt")
    run.add_argument("--thread", metavar="ID", help="go on with this thread")
    _add_config(run, "config")


def _add_client(
    commands: Commands, name: str, function: str, summary: str
) -> argparse.ArgumentParser:
    """`function` is named within `treadle.commands`."""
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
    found: Handler = getattr(importlib.import_module(f"treadle.commands.{module}"), name)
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


def _serve(arguments: argparse.Namespace) -> int:
    if bool(arguments.ws_auth) != bool(arguments.ws_token_file):
        return fail("--ws-auth capability-token and --ws-token-file go together")

    with startup.importing():
        from treadle import service
    from treadle.store.schema import UnusableStore
    from treadle.transports.addresses import STDIO, AddressError
    from treadle_config.errors import SettingsError
    from treadle_core.errors import first_in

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
