"""The command line's entry, and how each way of ending becomes an exit status."""

import io
import os
import sys

from treadle.cli import parser
from treadle.cli.terminal import Failure, remark


def main() -> int:
    arguments = parser.build(sys.argv).parse_args()
    arguments.config = [*arguments.early_config, *getattr(arguments, "config", ())]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return parser.handler_of(arguments.command)(arguments) or 0
    except Failure as failure:
        remark(f"treadle: {failure}")
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As in `treadle threads | head`. Python would report it once more on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
