"""A thread's running commands. They belong to the thread, so that they can outlive their turn."""

import codecs
import contextlib
import itertools
import signal
from collections.abc import Iterable, Iterator

import attrs
import structlog
import trio

from treadle.processes.jobs import Job
from treadle.processes.launcher import Launch
from treadle.processes.spawning import KILL_GRACE_SECONDS, TERM_GRACE_SECONDS
from treadle.sandbox.errors import fix_for
from treadle.text.excerpt import Excerpt
from treadle.tools import advice
from treadle.tools.long_output import SAVED_OUTPUT_BYTES, LongOutputs
from treadle_core.threads.thread import Thread
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.errors import ToolError
from treadle_core.values.events import Delta
from treadle_core.values.ids import TurnId
from treadle_core.values.items import CommandExecution

log = structlog.get_logger()

MAX_COMMANDS = 64  # in a thread, running or with output still to be collected
ITEM_OUTPUT_BYTES = 128 * 1024
STREAMED_BYTES = 2**20
# What a delta counts for at least, as a client pays for each message however short it is.
_MIN_DELTA_BYTES = 64
_STREAM_CUT = "\n[Further output is not streamed. Its end is shown when the command finishes.]\n"
# Output that nobody waits for is read in bursts, which keeps a thread's commands to a few per cent
# of a core between them. One that prints more than some 20 MB a second is slowed to that.
_READS_IN_A_BURST = 8
_REST_SECONDS = 0.025  # for each command that is resting
_END_GRACE_SECONDS = TERM_GRACE_SECONDS + KILL_GRACE_SECONDS + 0.5


@attrs.define(eq=False)
class Terminal:
    """One command, from its start until its item is complete."""

    item: CommandExecution
    job: Job
    _turn: ActiveTurn
    _launch: Launch
    started_ms: int
    _resting: "set[Terminal]"  # of its thread's
    finished: trio.Event = attrs.field(factory=trio.Event, init=False)

    _scope: trio.CancelScope = attrs.field(factory=trio.CancelScope, init=False)
    _output: Excerpt = attrs.field(factory=lambda: Excerpt(ITEM_OUTPUT_BYTES), init=False)
    _unread: Excerpt = attrs.field(factory=lambda: Excerpt(SAVED_OUTPUT_BYTES), init=False)
    _stream_room: int = attrs.field(default=STREAMED_BYTES, init=False)
    _decoder: codecs.IncrementalDecoder = attrs.field(
        factory=lambda: codecs.getincrementaldecoder("utf-8")("replace"), init=False
    )
    _waiters: int = attrs.field(default=0, init=False)
    _unawaited_reads: int = attrs.field(default=0, init=False)
    _typing: trio.StrictFIFOLock = attrs.field(factory=trio.StrictFIFOLock, init=False)

    @property
    def turn_id(self) -> TurnId:
        return self._turn.id

    async def run(self) -> None:
        started = trio.current_time()
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._end_if_interrupted)
                    await self.job.follow(self._take, after_read=self._rest_if_unawaited)
                    nursery.cancel_scope.cancel()
        finally:
            self._complete(round((trio.current_time() - started) * 1000))

    async def wait(self) -> None:
        """Until it has finished. Meanwhile its output is read as fast as it comes."""
        self._waiters += 1
        try:
            await self.finished.wait()
        finally:
            self._waiters -= 1

    def stop(self) -> None:
        self._scope.cancel()

    async def end(self) -> None:
        """Stop the command and wait for its item, even while being cancelled."""
        self.stop()
        with trio.move_on_after(_END_GRACE_SECONDS, shield=True):
            await self.finished.wait()

    def is_confined_like(self, turn: ActiveTurn) -> bool:
        """A shell left over from a looser turn must not become a way around a stricter one."""
        then, now = self._turn.settings, turn.settings
        return (then.sandbox, then.approval_policy) == (now.sandbox, now.approval_policy)

    async def type(self, keys: str) -> None:
        if self.job.has_terminal:
            async with self._typing:
                await self.job.type(keys.encode())
        elif keys == "\x03":
            await self.job.process.signal(signal.SIGINT)
        else:
            raise ToolError("This command takes no input. Run it again with tty set to true.")

    async def report(self, outputs: LongOutputs, limit_bytes: int) -> str:
        """How the command stands, and its output since the last report."""
        unread, self._unread = self._unread, Excerpt(SAVED_OUTPUT_BYTES)
        if not self.finished.is_set():
            state = [f"Still running, with session_id {self.item.process_id}"]
        elif self._scope.cancelled_caught:
            state = [f"Stopped before it finished, with exit code {self.item.exit_code}"]
        else:
            state = [f"Exit code: {self.item.exit_code}", *await self._advice()]
        return "\n".join((*state, "Output:", await outputs.for_model(unread, limit_bytes)))

    async def _advice(self) -> list[str]:
        draw, command, notes = self._launch.boundary, self._launch.argv[-1], []
        whole = self.item.aggregated_output or ""
        output = advice.may_have_failed(command, self.item.exit_code, whole)
        if draw and output:
            policy = self._turn.settings.approval_policy
            notes.append(
                await trio.to_thread.run_sync(
                    lambda: advice.on_sandbox(output, draw(), policy), abandon_on_cancel=True
                )
            )
        if advice.tried_to_patch(output):
            notes.append(advice.PATCH_NOT_TAKEN)
        process = self.job.process
        if advice.starts_a_job_and_leaves(command) if draw else process.left_others_running:
            notes.append(advice.LEFT_RUNNING)
        return [f"Note: {note}" for note in notes if note]

    async def _end_if_interrupted(self) -> None:
        await self._turn.stopped.wait()
        if self._turn.outcome and self._turn.outcome.ends_commands:
            self.stop()

    async def _rest_if_unawaited(self) -> None:
        self._unawaited_reads = 0 if self._waiters else self._unawaited_reads + 1
        if self._unawaited_reads == _READS_IN_A_BURST:
            self._unawaited_reads = 0
            self._resting.add(self)
            try:
                await trio.sleep(_REST_SECONDS * len(self._resting))
            finally:
                self._resting.remove(self)

    def _take(self, data: bytes) -> None:
        self._output.add(data)
        self._unread.add(data)
        if self._stream_room > 0:
            self._stream_room -= max(len(data), _MIN_DELTA_BYTES)
            text = self._decoder.decode(data) + (_STREAM_CUT if self._stream_room <= 0 else "")
            self._turn.emit(
                Delta(turn_id=self._turn.id, item_id=self.item.id, kind="output", text=text)
            )

    def _complete(self, duration_ms: int) -> None:
        exit_code = self.job.process.exit_code
        if self._launch.boundary and (fix := fix_for(exit_code, self._output.text())):
            log.warning("sandbox.blocked", fix=fix)
            self._take(fix.encode())
        self.item = attrs.evolve(
            self.item,
            status="completed" if exit_code == 0 else "failed",
            aggregated_output=self._output.text(),
            exit_code=exit_code,
            duration_ms=duration_ms,
        )
        log.info(
            "command.ended",
            turn_id=self._turn.id,
            process_id=self.item.process_id,
            exit_code=exit_code,
            duration_ms=duration_ms,
        )
        self._turn.complete_item(self.item)
        self.finished.set()


async def end_all(terminals: Iterable[Terminal]) -> None:
    async with trio.open_nursery() as nursery:
        for terminal in terminals:
            nursery.start_soon(terminal.end)


@attrs.define(eq=False)
class Terminals:
    """Whoever makes one must `aclose` it, once its thread has stopped."""

    _thread: Thread
    _grace_seconds: float  # for which running commands keep a thread loaded after its last turn
    _outputs: LongOutputs
    _by_id: dict[str | None, Terminal] = attrs.field(factory=dict, init=False)
    _ids: Iterator[int] | None = attrs.field(default=None, init=False)
    _resting: set[Terminal] = attrs.field(factory=set, init=False)
    _starting: int = attrs.field(default=0, init=False)

    def __attrs_post_init__(self) -> None:
        self._thread.reasons_to_stay.append(self._reason_to_stay)

    async def aclose(self) -> None:
        self._thread.reasons_to_stay.remove(self._reason_to_stay)
        await self._outputs.aclose()

    def _reason_to_stay(self) -> str | None:
        if not (count := len(self.running())):
            return None
        now_ms = self._thread.state.clock.now_ms()
        idle_ms = now_ms - (self._thread.idle.statistics().inactive_since_ms or now_ms)
        if idle_ms >= self._grace_seconds * 1000:
            return None
        return (
            "a background command is running"
            if count == 1
            else f"{count} background commands are running"
        )

    @contextlib.contextmanager
    def room_for_one(self) -> Iterator[None]:
        """Holds a command's place until it is adopted, as many may be starting side by side."""
        if len(self.running()) + self._starting >= MAX_COMMANDS:
            raise ToolError(f"{MAX_COMMANDS} commands are running already. End one first.")
        self._starting += 1
        try:
            yield
        finally:
            self._starting -= 1

    def new_id(self, now_ms: int) -> str:
        # Not from 1, or an id in the history would name another command after a restart.
        self._ids = self._ids or itertools.count(1000 + now_ms % 89_000)
        return str(next(self._ids))

    def running(self) -> list[Terminal]:
        return [each for each in self._by_id.values() if not each.finished.is_set()]

    def get(self, process_id: str) -> Terminal | None:
        return self._by_id.get(process_id)

    def adopt(self, item: CommandExecution, job: Job, turn: ActiveTurn, launch: Launch) -> Terminal:
        """Take over a job that has just started, and the duty to complete its item."""
        terminal = Terminal(item, job, turn, launch, turn.now_ms(), self._resting)
        self._by_id[item.process_id] = terminal
        turn.detach_item(item.id)
        self._thread.spawn(terminal.run)
        uncollected = [each for each in self._by_id.values() if each.finished.is_set()]
        if uncollected and len(self._by_id) > MAX_COMMANDS:
            self._forget(uncollected[0])
        return terminal

    async def report(self, terminal: Terminal, limit_bytes: int) -> str:
        if terminal.finished.is_set():
            self._forget(terminal)
        return await terminal.report(self._outputs, limit_bytes)

    def _forget(self, terminal: Terminal) -> None:
        self._by_id.pop(terminal.item.process_id, None)

    async def wait(self, terminal: Terminal, seconds: float) -> None:
        """Wait for a command to finish, for this long and then while a person is being asked."""
        with trio.move_on_after(seconds):
            await terminal.wait()
        if self._thread.elicitations.value and not terminal.finished.is_set():
            async with trio.open_nursery() as race:

                async def answered() -> None:
                    await self._thread.elicitations.until(lambda count: count == 0)
                    race.cancel_scope.cancel()

                race.start_soon(answered)
                await terminal.wait()
                race.cancel_scope.cancel()
