"""Builds the parser from the table of commands, and chooses the code to run."""

import argparse
import importlib
from collections.abc import Callable, Sequence

from treadle import PROTOCOL_VERSION, __version__
from treadle.cli import options
from treadle.cli.commands import EXAMPLES, GROUPS, Command

Handler = Callable[[argparse.Namespace], int | None]


class _MainParser(argparse.ArgumentParser):
    def format_help(self) -> str:
        """By task, which argparse cannot do for subcommands."""
        lines = [self.format_usage(), str(self.description)]
        for heading, commands in GROUPS.items():
            lines += ["", f"{heading}:", *(f"  {each.name:12}{each.summary}" for each in commands)]
        lines += ["", _examples(EXAMPLES), "", "`treadle COMMAND --help` says more of each.", ""]
        return "\n".join(lines)


class _CommandParser(argparse.ArgumentParser):
    """A command's `words` may stand among its options, which argparse alone does not allow.

    What follows `--` is kept apart, as `literal_words`.
    """

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str], namespace: None
    ) -> tuple[argparse.Namespace, list[str]]:
        if self.get_default("words") is None:
            return super().parse_known_args(args, namespace)
        end = args.index("--") if "--" in args else len(args)
        parsed, rest = super().parse_known_args(args[:end], namespace)
        unknown = [
            each for each in rest if each.startswith("-") and each != "-" and " " not in each
        ]
        parsed.words = [*parsed.words, *(each for each in rest if each not in unknown)]
        parsed.literal_words = args[end + 1 :]
        return parsed, unknown


def build(first_word: str | None = None) -> argparse.ArgumentParser:
    """If the first word to be parsed is a command, it saves time by leaving out the others."""
    parser = _MainParser(
        prog="treadle",
        usage="%(prog)s [-h] [--version] [-c KEY=VALUE] COMMAND ...",
        description="A local daemon that hosts coding-agent threads.",
    )
    version = f"treadle {__version__} (Codex app-server protocol {PROTOCOL_VERSION})"
    parser.add_argument("--version", action="version", version=version)
    options.add_config(parser, "early_config")
    subparsers = parser.add_subparsers(
        metavar="COMMAND", prog="treadle", required=True, parser_class=_CommandParser
    )
    commands = [each for group in GROUPS.values() for each in group]
    for command in [each for each in commands if each.name == first_word] or commands:
        subparser = subparsers.add_parser(
            command.name,
            help=command.summary,
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            epilog=_examples(command.examples) if command.examples else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(command=command)
        for add in command.options:
            add(subparser)
    return parser


def handler_of(command: Command) -> Handler:
    module, name = command.handler.split(".")
    found: Handler = getattr(importlib.import_module(f"treadle.cli.{module}"), name)
    return found


def _examples(lines: Sequence[str]) -> str:
    return "\n".join(["Examples:", *(f"  {line}" for line in lines)])
