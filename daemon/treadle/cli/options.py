"""The options that several commands take, and how their values are read."""

import argparse
from collections.abc import Callable
from pathlib import Path

Parser = argparse.ArgumentParser
Adder = Callable[[Parser], object]


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_connection(parser: Parser) -> None:
    parser.add_argument(
        "--connect", metavar="URL", help="unix://PATH or ws://HOST:PORT (default: the service)"
    )
    parser.add_argument(
        "--ws-token-file", type=Path, metavar="PATH", help="holds the token of a ws:// listener"
    )


def add_client(parser: Parser) -> None:
    """What every client of the daemon takes."""
    add_connection(parser)
    add_json(parser)


def add_thread(parser: Parser) -> None:
    parser.add_argument("thread", metavar="THREAD", help="its name, or its id's beginning or end")


def add_config(parser: Parser, destination: str = "config") -> None:
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        dest=destination,
        metavar="KEY=VALUE",
        help="override a setting; the value is TOML",
    )
    for option, value, verb in (("--enable", "true", "on"), ("--disable", "false", "off")):
        parser.add_argument(
            option,
            action="append",
            type=f"features.{{}}={value}".format,
            dest=destination,
            metavar="FEATURE",
            help=f"turn a feature {verb}",
        )
    parser.add_argument(
        "--strict-config",
        action="store_true",
        # A command's default would otherwise undo the option where it came before the command.
        default=argparse.SUPPRESS if destination == "config" else False,
        help="fail if the settings have an unknown key",
    )


def count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise argparse.ArgumentTypeError(f"must be a whole number below a billion, not {text!r}")
    return int(text)
