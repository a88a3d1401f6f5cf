"""Windows and prices from the `genai-prices` package, which the daemon itself never imports.

A short-lived process looks a model up, once a day, and the answer is kept in a small file. Until
there is a new answer the old one serves, so only a model's very first use goes without.
"""

import contextlib
import datetime
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import attrs
import structlog
import trio

from treadle.text import codec
from treadle_core.values.prices import Prices
from treadle_core.watch import Watch

log = structlog.get_logger()

FOLDER_NAME = "prices"
LOOKUP_SECONDS = 30
# A lookup that nobody waits for lets the turn that caused it have the processor first.
IDLE_DELAY_SECONDS = 3


class Subject(NamedTuple):
    address: str
    provider: str
    model: str


@attrs.frozen(kw_only=True)
class _Period:
    from_minute: int  # of the day, in UTC
    prices: Prices


@attrs.frozen(kw_only=True)
class Listing:
    day: str = ""
    window: int | None = None
    periods: tuple[_Period, ...] = ()

    @property
    def prices(self) -> Prices | None:
        now = datetime.datetime.now(datetime.UTC)
        begun = [each for each in self.periods if each.from_minute <= now.hour * 60 + now.minute]
        return begun[-1].prices if begun else None


@attrs.define(eq=False)
class _Lookup:
    day: str
    wanted: trio.Event = attrs.field(factory=trio.Event)
    answered: trio.Event = attrs.field(factory=trio.Event)


@attrs.define(eq=False)
class Catalogue:
    _folder: Path | None  # None keeps nothing on disk
    _background: trio.Nursery
    answers: Watch[int] = attrs.field(factory=lambda: Watch(0), init=False)  # how many so far
    _listings: dict[Subject, Listing] = attrs.field(factory=dict, init=False)
    _lookups: dict[Subject, _Lookup] = attrs.field(factory=dict, init=False)
    _one_at_a_time: trio.Lock = attrs.field(factory=trio.Lock, init=False)

    def known(self, subject: Subject) -> Listing:
        return self._listings.get(subject) or Listing()

    def ask(self, subject: Subject) -> None:
        """Have the model looked up in the background, unless that was done today."""
        today = datetime.datetime.now(datetime.UTC).date().isoformat()
        if subject not in self._lookups or self._lookups[subject].day != today:
            self._lookups[subject] = lookup = _Lookup(today)
            self._background.start_soon(self._look_up, subject, lookup, name="price lookup")

    async def wait_for(self, subject: Subject) -> None:
        self.ask(subject)
        if subject not in self._listings:
            self._lookups[subject].wanted.set()
            await self._lookups[subject].answered.wait()

    async def _look_up(self, subject: Subject, lookup: _Lookup) -> None:
        structlog.contextvars.clear_contextvars()
        name = hashlib.sha256(codec.dumps(subject).encode()).hexdigest()[:24]
        file = self._folder and self._folder / f"{name}.json"
        if file and (kept := await trio.to_thread.run_sync(_read, file, abandon_on_cancel=True)):
            self._answer(subject, lookup, kept)
        if self.known(subject).day < lookup.day:
            with trio.move_on_after(IDLE_DELAY_SECONDS):
                await lookup.wanted.wait()
            async with self._one_at_a_time:
                listing = await _run_lookup(subject)
            if listing and file:
                await trio.to_thread.run_sync(_write, file, listing, abandon_on_cancel=True)
            self._answer(subject, lookup, listing or self.known(subject))

    def _answer(self, subject: Subject, lookup: _Lookup, listing: Listing) -> None:
        self._listings[subject] = listing
        lookup.answered.set()
        self.answers.set(self.answers.value + 1)


async def _run_lookup(subject: Subject) -> Listing | None:
    program = Path(__file__).with_name("catalogue_lookup.py")
    try:
        with trio.fail_after(LOOKUP_SECONDS):
            done = await trio.run_process(
                # With -P, the modules beside the program do not hide the standard library's.
                [sys.executable, "-P", program],
                stdin=codec.dumps(subject).encode(),
                capture_stdout=True,
                stderr=subprocess.DEVNULL,
                env={name: value for name, value in os.environ.items() if _is_pythons(name)},
            )
        return codec.structure(codec.loads(done.stdout.decode()), Listing)
    except (OSError, ValueError, subprocess.CalledProcessError, trio.TooSlowError) as error:
        log.warning("prices.lookup_failed", model=subject.model, error=str(error) or "timed out")
        return None


def _is_pythons(variable: str) -> bool:
    return variable.startswith("PYTHON") or variable in ("HOME", "LD_LIBRARY_PATH")


def _read(file: Path) -> Listing | None:
    with contextlib.suppress(OSError, ValueError):
        return codec.structure(codec.loads(file.read_text()), Listing)
    return None


def _write(file: Path, listing: Listing) -> None:
    """A file that is lost or half written only costs another lookup."""
    with contextlib.suppress(OSError):
        file.parent.mkdir(mode=0o700, exist_ok=True)
        file.write_text(codec.dumps(listing))
