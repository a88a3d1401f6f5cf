"""The options of the commands that run a turn."""

import argparse

from treadle.cli import quantities
from treadle.cli.options import Parser

_SANDBOXES = ("read-only", "workspace-write", "danger-full-access")


def add_run(parser: Parser) -> None:
    parser.add_argument("prompt", nargs="?", metavar="PROMPT", help="or -, for standard input")
    parser.add_argument(
        "--detach", action="store_true", help="print the thread's id, and leave it to the daemon"
    )
    add_work(parser)


def add_schedule(parser: Parser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        default=[],
        metavar="WORD",
        help="add NAME --calendar WHEN PROMPT, list, or remove NAME",
    )
    parser.add_argument("--calendar", metavar="WHEN", help='such as "daily" or "Mon..Fri 02:00"')
    parser.add_argument("--from", dest="origin", help=argparse.SUPPRESS)  # for a timer's own use
    add_work(parser)


def add_work(parser: Parser) -> None:
    """What `run` takes, and a schedule passes on to it."""
    parser.add_argument("--goal", action="store_true", help="run turns until PROMPT is achieved")
    parser.add_argument("--stdin", action="store_true", help="add standard input to the prompt")
    parser.add_argument("--shell", metavar="CMD", help="run a shell command in place of a prompt")
    _add_shared(parser, "print only the last answer, as JSON that fits this schema")

    thread = parser.add_argument_group("which thread")
    earlier = thread.add_mutually_exclusive_group()
    earlier.add_argument("--thread", metavar="THREAD", help="go on with this thread")
    earlier.add_argument("--last", action="store_true", help="go on with this directory's latest")
    thread.add_argument("--queue", action="store_true", help="run PROMPT after its other work")
    thread.add_argument("--name", help="give the thread this name")

    limits = parser.add_argument_group("limits (a run that meets one exits with 3)")
    for name, kind, metavar, meaning in (
        ("--timeout", quantities.timeout, "TIME", "such as 90s or 30m"),
        ("--max-steps", quantities.whole_number, "COUNT", "requests to the model"),
        ("--max-tokens", quantities.whole_number, "COUNT", "such as 500k or 2M"),
        ("--max-cost", quantities.dollars, "USD", "in US dollars"),
    ):
        limits.add_argument(name, type=kind, metavar=metavar, help=meaning)


def add_exec(parser: Parser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        default=[],
        metavar="WORD",
        help="[PROMPT], resume THREAD [PROMPT], fork THREAD [PROMPT] or review [PROMPT]",
    )
    _add_shared(parser, "ask for a last answer that fits this JSON Schema")
    add = parser.add_argument
    add("--json", "--experimental-json", action="store_true", help="print events as JSON lines")
    add("-o", "--output-last-message", metavar="FILE", help="write the last answer here")
    add("--color", choices=("auto", "always", "never"), default="auto", help="default: auto")
    add("-p", "--profile", help="use this profile of the settings")
    add("--oss", action="store_true", help="use a local provider, by default Ollama")
    add("--local-provider", metavar="PROVIDER", help="such as ollama or lmstudio")
    add("--add-dir", action="append", default=[], metavar="DIR", help="may be written to as well")
    add("--skip-git-repo-check", action="store_true", help="run outside a Git repository")
    add("--ephemeral", action="store_true", help="store nothing of the thread")
    add("--thread-source", metavar="LABEL", help="label a new thread")
    add("--cyber-access-program", help=argparse.SUPPRESS)
    add("--ignore-user-config", action="store_true", help="do not read your config.toml")
    add("--ignore-rules", action="store_true", help="do not read your or the project's rules")
    add("--dangerously-bypass-hook-trust", action="store_true", help="run untrusted hooks too")
    access = parser.add_mutually_exclusive_group()
    access.add_argument("--approve-for-me", action="store_true", help="let a model judge approvals")
    access.add_argument(
        "--dangerously-bypass-approvals-and-sandbox",
        "--yolo",
        dest="bypass",
        action="store_true",
        help="run commands with no sandbox, and ask nothing",
    )

    add = parser.add_argument_group("with resume").add_argument
    add("--last", action="store_true", help="this directory's latest thread, in place of THREAD")
    add("--all", action="store_true", help="with --last, look in every directory")

    add = parser.add_argument_group("with review, in place of PROMPT").add_argument
    add("--uncommitted", action="store_true", help="the changes that are not committed")
    add("--base", metavar="BRANCH", help="the changes against this branch")
    add("--commit", metavar="SHA", help="the changes of this commit")
    add("--title", help="that commit's title")


def add_thread_choices(parser: Parser) -> None:
    add = parser.add_argument
    add("-m", "--model", help="use this model")
    add("-C", "--cd", metavar="DIR", help="work in this directory")
    add("-s", "--sandbox", choices=_SANDBOXES, metavar="SANDBOX", help=", ".join(_SANDBOXES))


def _add_shared(parser: Parser, schema_help: str) -> None:
    add_thread_choices(parser)
    add = parser.add_argument
    add("--worktree", action="store_true", help="work in a new Git worktree, on its own branch")
    add("-i", "--image", action="append", default=[], metavar="FILE", help="attach this image")
    add("--output-schema", metavar="FILE", help=schema_help)
