"""Decides when a thread's changes are recorded: while its tools are at work, and at no other time.

A turn that runs no tool never gets here, and one outside a repository only looks for a `.git`. So
the rest of this package is imported only when there is something to record.
"""

import collections
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import structlog
import trio

from treadle.changes import messages
from treadle.changes.errors import ChangeError
from treadle.changes.scope import Scope
from treadle.sandbox.git import repository_of
from treadle_config.folders import Folders
from treadle_config.settings import Settings
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import host_says
from treadle_core.values.errors import StoreFailure
from treadle_core.values.events import Warned

if TYPE_CHECKING:
    from treadle.changes.recording import Recording

log = structlog.get_logger()

LINGER_SECONDS = 0.1  # so that calls which follow at once share a span


@attrs.define(eq=False)
class _Place:
    """Where one turn works."""

    turn: ActiveTurn
    scope: Scope
    has_commands_running: Callable[[], object]
    top: str | None  # of the repository


@attrs.define(eq=False)
class Recorder:
    """One for a thread and all its sub-agents, whose changes count as its latest turn's."""

    _thread_id: str
    _folders: Folders
    _private_paths: Sequence[Path]
    _nursery: trio.Nursery  # outlives every thread
    _turn_id: str | None = attrs.field(default=None, init=False)
    _places: dict[str, _Place] = attrs.field(factory=dict, init=False)
    _at_work: collections.Counter[Hashable] = attrs.field(factory=collections.Counter, init=False)
    _calls_begun: int = attrs.field(default=0, init=False)
    _recording: "Recording | None" = attrs.field(default=None, init=False)
    _in_order: trio.StrictFIFOLock = attrs.field(factory=trio.StrictFIFOLock, init=False)
    _reported: str | None = attrs.field(default=None, init=False)

    async def catch_up(self, turn: ActiveTurn) -> None:
        """Call this as a turn begins. It tells the model of what has been undone since the last."""
        if self._note_turn(turn) and messages.are_waiting(self._folders, self._thread_id):
            with self._reporting(turn):
                untold = await trio.to_thread.run_sync(
                    messages.waiting, self._folders, self._thread_id
                )
                turn.state.conversation.add(turn.id, *map(host_says, untold.values()))
                await turn.save()
                await trio.to_thread.run_sync(messages.remove, untold)

    @contextlib.asynccontextmanager
    async def acting(
        self,
        turn: ActiveTurn,
        call_id: str,
        settings: Settings,
        has_commands_running: Callable[[], object],
    ) -> AsyncIterator[None]:
        """Around whatever may change files."""
        self._note_turn(turn)
        if turn.id not in self._places and _is_recorded(turn, settings):
            cwd, top = await trio.to_thread.run_sync(
                _locate, turn.settings.cwd, abandon_on_cancel=True
            )
            if turn.id not in self._places:  # or a call beside this one was quicker
                scope = Scope.of(cwd, settings, self._private_paths)
                self._places[turn.id] = _Place(turn, scope, has_commands_running, top)
                turn.before_ending.append(lambda: self._leave(turn))
        self._at_work[turn.id, call_id] += 1
        try:
            await self._begin(turn)
            yield
        finally:
            self._rest(turn, call_id)

    @contextlib.asynccontextmanager
    async def waiting(self, turn: ActiveTurn, call_id: str) -> AsyncIterator[None]:
        """Around a call's wait for a person, who may well edit files before answering."""
        if not self._at_work[turn.id, call_id]:
            yield
            return
        self._rest(turn, call_id)
        try:
            yield
        finally:
            self._at_work[turn.id, call_id] += 1
        if self._recording:
            self._recording.expect_others()
        await self._begin(turn)

    async def before_patch(self, turn: ActiveTurn, paths: Sequence[str]) -> None:
        """Call this while acting. It covers these files even where there can be no snapshot."""
        await self._begin(turn, paths)

    def _note_turn(self, turn: ActiveTurn) -> bool:
        if is_roots := turn.state.info.id == self._thread_id and turn.kind == "regular":
            self._turn_id = turn.id
        return is_roots

    async def _begin(self, turn: ActiveTurn, patched: Sequence[str] = ()) -> None:
        self._calls_begun += 1
        if not (place := self._places.get(turn.id)) or not (place.top or patched):
            return
        turn_id = self._turn_id or turn.start.parent_turn_id or turn.id
        async with self._in_order:
            if not (recording := self._recording):
                recording = self._recording = await trio.to_thread.run_sync(self._new_recording)
            with self._reporting(turn):
                await trio.to_thread.run_sync(
                    recording.begin,
                    turn_id,
                    place.top,
                    place.scope,
                    patched,
                    abandon_on_cancel=True,
                )
                if recording.problem:
                    self._report(turn, f"will cover only patches: {recording.problem}")

    def _new_recording(self) -> "Recording":
        from treadle.changes.recording import Recording

        return Recording(self._folders, self._thread_id)

    def _rest(self, turn: ActiveTurn, call_id: str) -> None:
        self._at_work -= collections.Counter([(turn.id, call_id)])
        if self._recording and not self._at_work:
            self._nursery.start_soon(self._pause, turn, self._calls_begun, name="snapshot")

    async def _pause(self, turn: ActiveTurn, calls_begun: int) -> None:
        """Beside the model's next response, so that the turn need not wait for it."""
        await trio.sleep(LINGER_SECONDS)
        async with self._in_order:
            is_busy = any(place.has_commands_running() for place in self._places.values())
            if self._recording and calls_begun == self._calls_begun and not is_busy:
                with self._reporting(turn):
                    await trio.to_thread.run_sync(self._recording.pause, abandon_on_cancel=True)

    async def _leave(self, turn: ActiveTurn) -> None:
        del self._places[turn.id]
        if self._places or not (recording := self._recording):
            if self._recording and not self._at_work:
                await self._pause(turn, self._calls_begun)
            return
        self._recording = None
        with self._reporting(turn):
            await trio.to_thread.run_sync(recording.finish, abandon_on_cancel=True)

    @contextlib.contextmanager
    def _reporting(self, turn: ActiveTurn) -> Iterator[None]:
        """A turn goes on without its record, and says so."""
        try:
            yield
        except (ChangeError, OSError) as error:
            self._report(turn, f"may miss some of this turn's changes: {error}")
        except StoreFailure:
            raise
        except Exception:  # which would otherwise bring down the daemon's nursery
            log.exception("snapshot.crashed")

    def _report(self, turn: ActiveTurn, problem: str) -> None:
        if problem != self._reported:
            self._reported = problem
            log.warning("snapshot.failed", problem=problem)
            turn.emit(Warned(turn_id=turn.id, message=f"`treadle diff` and `undo` {problem}"))


def _is_recorded(turn: ActiveTurn, settings: Settings) -> bool:
    can_write = turn.kind == "regular" and turn.settings.has_environment
    return settings.snapshots.enabled and can_write and not turn.state.info.ephemeral


def _locate(cwd: str) -> tuple[str, str | None]:
    cwd = os.path.realpath(cwd)
    return cwd, repository_of(cwd)
