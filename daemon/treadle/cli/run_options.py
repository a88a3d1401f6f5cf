"""The options of the commands that run a turn."""

from treadle.cli.options import Parser


def add_run(parser: Parser) -> None:
    parser.add_argument("prompt", nargs="?", metavar="PROMPT")
    parser.add_argument("--shell", metavar="CMD", help="run a shell command in place of a prompt")
    parser.add_argument("--thread", metavar="THREAD", help="go on with this thread")
