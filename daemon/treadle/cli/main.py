"""The command line's entry, and how each way of ending becomes an exit status."""

import errno
import gc
import io
import os
import sys
from collections.abc import Sequence

from treadle.cli import parser
from treadle.cli.terminal import Failure, remark


def main() -> int:
    gc.freeze()  # what has been imported lives for ever, so no collection need look at it
    arguments = parser.build(*sys.argv[1:2]).parse_args()
    arguments.config = [*arguments.early_config, *getattr(arguments, "config", ())]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    had_terminal = sys.stderr.isatty()
    try:
        if arguments.strict_config:
            _require_known_settings(arguments.config)
        return parser.handler_of(arguments.command)(arguments) or 0
    except Failure as failure:
        remark(f"treadle: {failure}")
        return failure.status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As in `treadle threads | head`. Python would report it once more on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        if error.errno != errno.EIO or not had_terminal or sys.stderr.isatty():
            raise
        # The terminal was closed. A turn in the daemon goes on, and so do its open requests.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return 129


def _require_known_settings(flags: Sequence[str]) -> None:
    from treadle_config import errors, folders, loader  # slow to import

    try:
        configuration = loader.load(folders.Folders.locate(os.environ), os.environ, flags)
    except errors.SettingsError as error:
        raise Failure(str(error)) from None
    if unknown := [each for each in configuration.warnings if " is not a setting" in each]:
        lines = (each.replace(" and is ignored", "") for each in unknown)
        raise Failure("\n".join(["--strict-config allows no unknown key", *lines]))
