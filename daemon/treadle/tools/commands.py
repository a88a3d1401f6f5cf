"""The tools that run commands, and the user's own shell command."""

import contextlib
import math
import re
import shlex
from collections.abc import AsyncIterator
from typing import ClassVar, Literal

import attrs
import trio

from treadle.processes.launcher import Launch, LaunchError
from treadle.sandbox.boundary import is_sandboxed
from treadle.text import codec
from treadle.tools.calls import also, arguments_of, array, choice, path_in, record, scalar
from treadle.tools.context import ToolContext
from treadle.tools.edits.editor import Editor
from treadle.tools.edits.shell_patches import patch_in
from treadle.tools.edits.tools import apply_patch
from treadle.tools.gate import Proposal
from treadle.tools.policy import Judgement
from treadle.tools.shell import despite_profile, shell_argv
from treadle.tools.terminals import Terminal
from treadle_core.ports import ToolSpec
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import ToolCall
from treadle_core.values.errors import ToolError
from treadle_core.values.events import StdinWritten
from treadle_core.values.ids import ItemId
from treadle_core.values.items import CommandExecution, CommandSource
from treadle_core.values.questions import CommandApproval

MIN_YIELD_MS = 100
MAX_YIELD_MS = 600_000
DEFAULT_OUTPUT_TOKENS = 4_000
BYTES_PER_TOKEN = 4

# The store has other uses for these two names.
_PLAIN_ID = re.compile(r"(?!(start|end)$)[\w-]{1,64}", re.ASCII)
_YIELD = scalar("integer", "How long to wait for it to finish")
_EXEC_PARAMETERS = {
    "cmd": scalar("string"),
    "workdir": scalar("string"),
    "tty": scalar("boolean", "True if you will send it input"),
    "yield_time_ms": _YIELD,
    "max_output_tokens": scalar("integer"),
}
_EXEC_SPEC = ToolSpec(
    name="exec_command",
    description=(
        "Run a shell command. If it is still running after yield_time_ms (default 10000), it goes"
        " on in the background and you get a session_id. Start servers this way, not with `&`:"
        " whatever a command leaves behind is ended when it exits."
    ),
    parameters=record("cmd", **_EXEC_PARAMETERS),
)
_ESCALATING_EXEC_SPEC = attrs.evolve(
    _EXEC_SPEC,
    parameters=record(
        "cmd",
        **_EXEC_PARAMETERS,
        sandbox_permissions=choice("use_default", "require_escalated"),
        justification=scalar("string", "Why it must run outside the sandbox"),
        prefix_rule=array(scalar("string")),
    ),
)


def _command_line(given: object) -> object:
    """A list may be the words of one command or several commands. Some can only be words."""
    match given:
        case [str(shell), "-c" | "-lc", str(script)] if shell.endswith("sh"):
            return script
        case [str(program), str(), *_] if not any(map(str.isspace, program)):
            return shlex.join(map(str, given))
    return given


@attrs.frozen(kw_only=True)
class _Command:
    cmd: str = attrs.field(metadata=also("command", "script", read=_command_line))
    workdir: str = attrs.field(default="", metadata=also("cwd", "working_directory"))
    login: bool = True
    tty: bool = False
    yield_time_ms: float = 10_000
    max_output_tokens: float = DEFAULT_OUTPUT_TOKENS
    sandbox_permissions: Literal["use_default", "require_escalated"] = "use_default"
    justification: str | None = None
    prefix_rule: tuple[str, ...] = ()  # the first words, which the user may then always allow


@attrs.frozen(kw_only=True)
class _Keys:
    session_id: int
    chars: str = attrs.field(default="", metadata=also("input", "text"))
    yield_time_ms: float | None = None
    max_output_tokens: float = DEFAULT_OUTPUT_TOKENS


@attrs.frozen
class ExecCommand:
    _context: ToolContext
    _editor: Editor
    _may_escalate: bool
    _ids_taken: set[str] = attrs.field(factory=set, init=False)  # in this turn
    takes: ClassVar[type] = _Command
    runs_alone: ClassVar[bool] = False

    @property
    def spec(self) -> ToolSpec:
        return _ESCALATING_EXEC_SPEC if self._may_escalate else _EXEC_SPEC

    async def run(self, call: ToolCall, turn: ActiveTurn) -> str:
        command = arguments_of(call, _Command)
        if not (typed := patch_in(command.cmd)):
            return await self._run(command, call, turn)
        cwd = path_in(path_in(turn.settings.cwd, command.workdir), typed.folder)
        applied = await apply_patch(self._editor, typed.patch, call, turn, cwd)
        if not typed.rest:
            return applied
        # A call that awaits approval is made again after a restart, and must not patch twice.
        command = attrs.evolve(command, cmd=typed.rest, workdir=cwd)
        call = attrs.evolve(call, arguments=codec.dumps(attrs.asdict(command)))
        try:
            rest = await self.run(call, turn)
        except ToolError as error:
            raise ToolError(f"{applied}\nWhat followed the patch failed. {error}") from None
        return f"{applied}\n{rest}"

    async def _run(self, command: _Command, call: ToolCall, turn: ActiveTurn) -> str:
        context = self._context
        with context.terminals.room_for_one():
            terminal = await self._start_if_approved(command, call, turn)
        async with _attending(terminal, turn):
            await context.terminals.wait(terminal, _seconds(command.yield_time_ms))
        return await _collect(context, terminal, command.max_output_tokens)

    async def _start_if_approved(
        self, command: _Command, call: ToolCall, turn: ActiveTurn
    ) -> Terminal:
        context = self._context
        sandboxed = is_sandboxed(turn.settings.sandbox)
        escalated = sandboxed and command.sandbox_permissions == "require_escalated"
        if command.tty and not context.settings.features.unified_exec_tty:
            raise ToolError("The settings switch terminals off. Run it without `tty`.")
        judged = await context.gate.judge(command.cmd, turn, escalated, command.prefix_rule)
        launch = Launch(
            argv=shell_argv(context, command.cmd, login=command.login),
            cwd=path_in(turn.settings.cwd, command.workdir),
            env=context.environment_for(turn),
            wiring="terminal" if command.tty else "merged",
            boundary=context.boundary_for(turn)
            if sandboxed and not judged.leaves_sandbox
            else None,
            hiding=context.boundary_for(turn) if context.settings.sandbox.deny_read else None,
            enclosure=context.enclosure,
        )
        item = _item(self._item_id(call, turn), context, launch, turn, "unifiedExecStartup")
        proposal = _proposal(item, command, launch, judged)
        await context.gate.start(item, judged.ruling, proposal, call, turn)
        return await _start(context, launch, item, turn)

    def _item_id(self, call: ToolCall, turn: ActiveTurn) -> ItemId:
        """The call's own id, by which hooks know it too, unless the provider has repeated that."""
        wanted, entries = call.call_id, turn.state.conversation.entries
        is_taken = (
            wanted in self._ids_taken
            or any(each.item.id == ItemId(wanted) for each in self._context.terminals.running())
            or sum(isinstance(each, ToolCall) and each.call_id == wanted for each in entries) > 1
        )
        if is_taken or not _PLAIN_ID.fullmatch(wanted):
            return turn.new_item_id()
        self._ids_taken.add(wanted)
        return ItemId(wanted)


@attrs.frozen
class WriteStdin:
    _context: ToolContext
    takes: ClassVar[type] = _Keys
    runs_alone: ClassVar[bool] = False
    spec: ClassVar[ToolSpec] = ToolSpec(
        name="write_stdin",
        description=(
            "Type into a running command and get its new output. Send no chars to just wait for"
            " it, or \\u0003 to interrupt it."
        ),
        parameters=record(
            "session_id", session_id=scalar("integer"), chars=scalar("string"), yield_time_ms=_YIELD
        ),
    )

    async def run(self, call: ToolCall, turn: ActiveTurn) -> str:
        keys, terminals = arguments_of(call, _Keys), self._context.terminals
        process_id = str(keys.session_id)
        if (terminal := terminals.get(process_id)) is None:
            running = ", ".join(str(each.item.process_id) for each in terminals.running())
            raise ToolError(f"There is no session {process_id}. Running: {running or 'none'}.")
        if terminal.finished.is_set():
            return await _collect(self._context, terminal, keys.max_output_tokens)
        if keys.chars and not terminal.is_confined_like(turn):
            raise ToolError("This command was started under other permissions. Start it again.")
        turn.emit(
            StdinWritten(
                turn_id=turn.id, item_id=terminal.item.id, process_id=process_id, stdin=keys.chars
            )
        )
        seconds = _seconds(keys.yield_time_ms or (1_000 if keys.chars else 10_000))
        with turn.waiting("command", process_id, terminal.item.command):
            if keys.chars:
                with trio.move_on_after(seconds) as typing:
                    await terminal.type(keys.chars)
                if typing.cancelled_caught:
                    raise ToolError("The command is not reading: only part of the input was sent.")
            await terminals.wait(terminal, seconds)
        return await _collect(self._context, terminal, keys.max_output_tokens)


async def run_user_shell(
    context: ToolContext, turn: ActiveTurn, command: str, timeout_ms: int | None
) -> str:
    """The user typed this themselves, so it needs no approval and gets no sandbox."""
    launch = Launch(
        argv=shell_argv(context, command, login=True),
        cwd=turn.settings.cwd,
        env=context.environment_for(turn),
        enclosure=context.enclosure,
    )
    heading = f"The user ran this command:\n{command}\n"
    item = _item(turn.new_item_id(), context, launch, turn, "userShell")
    turn.start_item(item)
    await turn.save()  # or a crash could leave no trace of a command that ran
    try:
        terminal = await _start(context, launch, item, turn)
    except ToolError as error:
        return f"{heading}{error}"
    async with _attending(terminal, turn):
        with trio.move_on_after(math.inf if timeout_ms is None else max(0, timeout_ms) / 1000):
            await terminal.wait()
    await terminal.end()
    return heading + await _collect(context, terminal, DEFAULT_OUTPUT_TOKENS)


def _seconds(yield_time_ms: float) -> float:
    return min(max(yield_time_ms, MIN_YIELD_MS), MAX_YIELD_MS) / 1000


def _item(
    item_id: ItemId, context: ToolContext, launch: Launch, turn: ActiveTurn, source: CommandSource
) -> CommandExecution:
    return CommandExecution(
        id=item_id,
        command=shlex.join(launch.argv),
        cwd=launch.cwd,
        command_actions=({"type": "unknown", "command": launch.argv[-1]},),
        source=source,
        process_id=context.terminals.new_id(turn.now_ms()),
    )


def _proposal(
    item: CommandExecution, command: _Command, launch: Launch, judged: Judgement
) -> Proposal:
    reasons = [f"A rule asks about `{rule}`.", rule.justification] if (rule := judged.rule) else []
    if judged.rule and judged.leaves_sandbox:
        reasons.append("It would also run outside the sandbox.")
    return Proposal(
        item_id=item.id,
        question=CommandApproval(
            item_id=item.id,
            command=item.command,
            cwd=item.cwd,
            reason=" ".join(filter(None, (*reasons, command.justification))) or None,
            proposed_execpolicy_amendment=judged.amendment,
            each_time=judged.rule is not None,
        ),
        action={
            "type": "command",
            "source": "unifiedExec",
            "command": item.command,
            "cwd": item.cwd,
        },
        covers=None
        if judged.rule
        else {(command.cmd, item.cwd, launch.wiring, launch.boundary is None)},
    )


async def _start(
    context: ToolContext, launch: Launch, item: CommandExecution, turn: ActiveTurn
) -> Terminal:
    try:
        job = await context.launcher.start(
            despite_profile(context.secrets(context.settings), launch)
        )
    except LaunchError as error:
        turn.complete_item(attrs.evolve(item, status="failed", aggregated_output=str(error)))
        raise ToolError(str(error)) from None
    return context.terminals.adopt(item, job, turn, launch)


@contextlib.asynccontextmanager
async def _attending(terminal: Terminal, turn: ActiveTurn) -> AsyncIterator[None]:
    """If the turn is cut short meanwhile, its command's item completes before the turn does."""
    try:
        with turn.waiting("command", str(terminal.item.process_id), terminal.item.command):
            yield
    except BaseException:
        await terminal.end()
        raise


async def _collect(context: ToolContext, terminal: Terminal, max_tokens: float) -> str:
    tokens = max_tokens if max_tokens >= 1 else DEFAULT_OUTPUT_TOKENS
    return await context.terminals.report(terminal, int(tokens) * BYTES_PER_TOKEN)
