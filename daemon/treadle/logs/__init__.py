"""Sets up structlog for the life of the daemon.

A line is rendered where it is logged and written by a thread of its own, so that whoever reads
the log, or fails to, cannot hold up the event loop. Nothing goes to stdout, which may be the wire.
"""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs
import structlog
from structlog.typing import EventDict

from treadle.logs import formats, sinks
from treadle.logs.writer import Writer
from treadle_config.settings import Settings

log = structlog.get_logger()


class Logs:
    """Where the log goes, and what can be changed while the daemon runs."""

    file: str | None = None
    to_journal = False

    def set_level(self, level: str) -> None:
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(level))


@contextlib.contextmanager
def configure(settings: Settings, environ: Mapping[str, str]) -> Iterator[Logs]:
    """On leaving, waits briefly for queued lines. Lines logged after that are discarded."""
    output = _standard_error(environ)
    if settings.log_file is None:
        writer = Writer(output)
    else:
        file = sinks.RotatingFile(Path(settings.log_file), settings.log_file_max_bytes)
        writer = Writer(sinks.Output(formats.json_line, file.write), fallback=output)

    def enqueue(_logger: object, level: str, fields: EventDict) -> EventDict:
        writer.put(formats.entry(level, fields))
        raise structlog.DropEvent

    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.format_exc_info,
            enqueue,
        ],
        logger_factory=structlog.ReturnLoggerFactory(),
    )
    logs = Logs()
    logs.file, logs.to_journal = settings.log_file, sinks.stderr_is_journal(environ)
    logs.set_level(settings.log_level)
    with writer.running(), _library_logs_forwarded():
        yield logs


def quietly(
    settings: Settings, environ: Mapping[str, str]
) -> contextlib.AbstractContextManager[Logs]:
    """For a command that runs parts of the daemon itself: errors alone, on standard error."""
    return configure(attrs.evolve(settings, log_level="error", log_file=None), environ)


def _standard_error(environ: Mapping[str, str]) -> sinks.Output:
    if sinks.stderr_is_journal(environ):
        return sinks.Output(formats.journal_entry, sinks.write_to_journal)
    if os.isatty(sinks.STDERR):
        plain = environ.get("NO_COLOR") or environ.get("TERM") == "dumb"
        render = formats.text_line if plain else formats.coloured_line
        return sinks.Output(render, sinks.write_to_stderr)
    return sinks.Output(formats.json_line, sinks.write_to_stderr)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # At debug only: a library may quote what a peer sent, and as often as the peer likes.
        log.debug("library.warned", library=record.name, text=record.getMessage())


@contextlib.contextmanager
def _library_logs_forwarded() -> Iterator[None]:
    handler = _LibraryHandler(logging.WARNING)
    logging.root.addHandler(handler)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.root.removeHandler(handler)
