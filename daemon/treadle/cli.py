"""The command line. Each command imports what it needs only once it has been chosen."""

import argparse
import os
import sys
from pathlib import Path

from treadle import PROTOCOL_VERSION, __version__


def main() -> int:
    arguments = _parser().parse_args()
    arguments.config = [*arguments.early_config, *arguments.config]
    try:
        return int(arguments.handler(arguments))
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
    return parser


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
    print(f"treadle: {problem}", file=sys.stderr)
    return 1
