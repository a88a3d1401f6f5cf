"""The options that belong to one command or two. Those that run a turn are in `run_options`."""

from pathlib import Path

from treadle.cli import quantities
from treadle.cli.options import Parser, count


def add_request(parser: Parser) -> None:
    parser.add_argument("request", metavar="ID", help="an id, or its beginning or end")


def add_status(parser: Parser) -> None:
    parser.add_argument("--watch", action="store_true", help="refresh every second")


def add_explain(parser: Parser) -> None:
    parser.add_argument("--tasks", action="store_true", help="add its live task tree")


def add_limit(parser: Parser) -> None:
    parser.add_argument(
        "-n", dest="limit", type=count, default=20, metavar="COUNT", help="default: 20"
    )


def add_here(parser: Parser) -> None:
    parser.add_argument("--here", action="store_true", help="only those of this directory")


def add_logs(parser: Parser) -> None:
    parser.add_argument("--thread", metavar="THREAD", help="only this thread's lines")
    parser.add_argument("-f", "--follow", action="store_true", help="go on with new lines")
    parser.add_argument(
        "-n", dest="lines", type=count, default=1000, metavar="COUNT", help="default: 1000"
    )
    parser.add_argument("--file", type=Path, metavar="PATH", help="read this JSON-lines file")


def add_trust(parser: Parser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="default: this one")
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument("-y", "--yes", action="store_true", help="trust it without being asked")
    answer.add_argument("--revoke", action="store_true", help="no longer trust it")


def add_listeners(parser: Parser) -> None:
    parser.add_argument(
        "--listen",
        action="append",
        default=[],
        metavar="URL",
        help="stdio://, unix://[PATH] or ws://HOST:PORT; sockets may be repeated",
    )
    parser.add_argument("--ws-auth", choices=["capability-token"], help="guard ws:// listeners")
    parser.add_argument("--ws-token-file", type=Path, metavar="PATH", help="holds the token")


def add_codex_launch(parser: Parser) -> None:
    parser.add_argument(
        "--stdio", action="append_const", dest="listen", const="stdio://", help="the default"
    )
    parser.add_argument(
        "--analytics-default-enabled", action="store_true", help="accepted; treadle sends none"
    )


def add_attach(parser: Parser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="report a failure as a JSON-RPC error on the output too"
    )


def add_threads(parser: Parser) -> None:
    parser.add_argument("threads", nargs="+", metavar="THREAD", help="a name, or part of an id")


def add_search(parser: Parser) -> None:
    parser.add_argument("terms", nargs="+", metavar="WORDS", help="a thread must have them all")
    parser.add_argument("--archived", action="store_true", help="look in archived threads instead")


def add_name(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME")


def add_since(parser: Parser) -> None:
    parser.add_argument("--since", type=quantities.age, metavar="AGE", help="such as 7d or 12h")


def add_login(parser: Parser) -> None:
    parser.add_argument("action", nargs="?", choices=["status"], help="only say if there is a key")
    parser.add_argument("--with-api-key", action="store_true", help="read it from standard input")


def add_completion(parser: Parser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh", "powershell"])


def add_import(parser: Parser) -> None:
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="a file or a folder (default: Codex's sessions)"
    )


def add_export(parser: Parser) -> None:
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument("--markdown", action="store_true", help="print a document to read")


def add_backup(parser: Parser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file that does not exist yet")


def add_prune(parser: Parser) -> None:
    parser.add_argument("--older-than", required=True, metavar="AGE", help="such as 90d or 12h")
    parser.add_argument("--dry-run", action="store_true", help="only say what would go")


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
