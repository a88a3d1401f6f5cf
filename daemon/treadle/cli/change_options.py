"""The options of the commands on what threads have changed."""

from treadle.cli.options import Parser


def add_diff(parser: Parser) -> None:
    _add_turn(parser, "only this turn's")
    parser.add_argument("--stat", action="store_true", help="count each file's lines instead")


def add_undo(parser: Parser) -> None:
    _add_turn(parser, "this turn's rather than the last")
    _add_yes(parser)


def add_discard(parser: Parser) -> None:
    _add_yes(parser)
    parser.add_argument("--force", action="store_true", help="even if a process works in it")


def _add_turn(parser: Parser, meaning: str) -> None:
    parser.add_argument("--turn", metavar="N", help=f"{meaning}: its number from 1, or its id")


def _add_yes(parser: Parser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
