"""The agent loop: ask the model, run the tools it calls, and ask again until it has answered."""

from collections.abc import Mapping, Sequence

import attrs
import structlog
import trio

from treadle_core.ports import Model, ModelRequest
from treadle_core.state.conversation import Conversation
from treadle_core.tasks.compaction import Compactor
from treadle_core.tasks.hooks import Hooks, NoHooks, read_input
from treadle_core.tasks.resources import Resources, Tool, TurnSetup
from treadle_core.tasks.sampling import Reply, answer_in, report_usage, sample
from treadle_core.turns.refused_calls import noting_items, refusal_item
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values import outcomes
from treadle_core.values.entries import Entry, Text, ToolCall, ToolResult, host_says, result_of
from treadle_core.values.errors import (
    AnswerRefused,
    ContextOverflow,
    ModelError,
    StoreFailure,
    ToolError,
)
from treadle_core.values.events import Warned

log = structlog.get_logger()

MAX_CUT_OFFS_IN_A_ROW = 3

_EMPTY_REPLY = host_says("<empty_reply>Your reply was empty. Go on, or answer.</empty_reply>")
_CUT_OFF = (
    "Not run: your response was cut off at the output limit, so this call may be incomplete. "
    "Make it again, in smaller parts if it was long."
)
_LOOP_WARNING = host_says(
    "<loop_warning>You keep repeating the same calls and getting the same results. Try something "
    "else, or stop and say what is in your way. If you are waiting for something, sleep between "
    "your checks. The turn will be ended if this goes on.</loop_warning>"
)


@attrs.frozen(eq=False)
class AgentLoop:
    _turn: ActiveTurn
    _conversation: Conversation
    _model: Model
    _setup: TurnSetup
    _tools: Mapping[tuple[str | None, str], Tool]
    _prefix: ModelRequest  # what every request of the turn begins with
    compactor: Compactor
    _hooks: Hooks
    _fingerprints: list[str | None] = attrs.field(factory=list, init=False)  # of the running step

    @classmethod
    async def open(
        cls, turn: ActiveTurn, resources: Resources, conversation: Conversation
    ) -> "AgentLoop":
        """With a conversation other than the thread's own, only the tools' items are shown."""
        model = resources.model(turn.settings)
        setup = await resources.prepare(turn)
        taken = (*setup.unlisted_tools, *setup.tools)
        tools = {(tool.spec.namespace, tool.spec.name): tool for tool in taken}
        specs = [tool.spec for tool in setup.tools]
        prefix = ModelRequest(instructions=setup.instructions, entries=(), tools=specs)
        hooks = resources.hooks if conversation is turn.state.conversation else NoHooks()
        compactor = Compactor(turn, conversation, model, prefix, hooks)
        return cls(turn, conversation, model, setup, tools, prefix, compactor, hooks)

    @property
    def _private(self) -> bool:
        return self._conversation is not self._turn.state.conversation

    async def run(self, *, at_work: bool = False) -> str:
        """Go on until the model has answered all input, and return its last answer.

        `at_work` means that the model has more to do, even if hooks drop what the user said.
        """
        turn, mailbox = self._turn, self._turn.state.mailbox
        mailbox.deliver_to_this_turn()
        calls: list[ToolCall] = []
        asked_again = False
        while True:
            # A turn can be stopped just as it wakes, and must not take the next turn's mail.
            await trio.lowlevel.checkpoint_if_cancelled()
            if not self._private:
                intake = await read_input(turn, self._hooks)
                if intake == "stopped" or (intake == "dropped" and not at_work):
                    if intake == "stopped" or not await turn.inbox.has_more():
                        return ""
                    continue
            if calls:
                await self._heed_guard(calls)
            await self.compactor.make_room()
            response, owes_answer = await self._ask_model(), bool(calls) or asked_again
            if calls := [entry for entry in response if isinstance(entry, ToolCall)]:
                mailbox.deliver_to_this_turn()
                await self.run_calls(calls)
                asked_again, at_work = False, True
                continue
            if owes_answer and not answer_in(response).strip():
                if not asked_again:
                    asked_again = True
                    self._conversation.add(turn.id, _EMPTY_REPLY)
                    continue
                self._warn("The model gave an empty reply twice, so its work may be unfinished.")
            elif not (turn.tool_calls or answer_in(response).strip()):
                self._warn("The model gave an empty reply.")
            asked_again = at_work = False
            mailbox.keep_for_next_turn()
            if not await turn.inbox.has_more():
                at_work = await self._hooks.on_answer(turn, answer_in(response))
                if not (at_work or turn.inbox.is_awaited):
                    if self._setup.fingerprint and not turn.tool_calls:
                        # A goal's turns share the guard, and a stalled model varies its words.
                        turn.guard.note_step(["an answer without any call"])
                    return answer_in(response)

    async def run_calls(self, calls: Sequence[ToolCall]) -> None:
        # A call that is not on disk could be made again after a crash, unknown to the model.
        await self._turn.save()
        side_by_side: list[ToolCall] = []
        for number, call in enumerate(calls, 1):
            await _give_way(number)
            tool = self._tool_for(call)
            if tool is None:  # refused at once, so that its item has one place among the others
                await self._run_call(call)
            elif tool.runs_alone:
                await self._run_together(side_by_side)
                side_by_side.clear()
                await self._run_call(call)
            else:
                side_by_side.append(call)
        await self._run_together(side_by_side)
        if self._fingerprints:
            self._turn.guard.note_step(self._fingerprints)
            self._fingerprints.clear()

    async def _heed_guard(self, calls: Sequence[ToolCall]) -> None:
        if verdict := self._turn.guard.verdict():
            tools = ", ".join(sorted({call.name[:64] for call in calls}))
            if verdict == "stop":
                self._turn.stop(outcomes.looped(tools))
                await trio.sleep_forever()
            log.warning("turn.looping", tools=tools)
            self._warn(f"The model keeps repeating the same calls of {tools}, and was told so.")
            self._conversation.add(self._turn.id, _LOOP_WARNING)

    def _warn(self, message: str) -> None:
        self._turn.emit(Warned(turn_id=self._turn.id, message=message))

    async def _ask_model(self) -> list[Entry]:
        """A response that is whole, or that at least has no calls."""
        cut_offs = 0
        while cut_offs < MAX_CUT_OFFS_IN_A_ROW:
            self._setup.catch_up()
            if not self._private and (notes := self._turn.state.agenda.take_notes()):
                self._conversation.add(self._turn.id, *notes)
            try:
                entries, cut_off = await self._ask_model_once()
            except ContextOverflow as overflow:
                await self.compactor.recover(overflow)
                continue
            calls = [entry for entry in entries if isinstance(entry, ToolCall)]
            if not (cut_off and calls):
                return entries
            for call in calls:
                self._turn.show_item(refusal_item(self._turn.new_item_id(), call, _CUT_OFF))
                self._conversation.add(self._turn.id, result_of(call, _CUT_OFF, failed=True))
            cut_offs += 1
            await self.compactor.make_room()
        raise ModelError(
            f"{cut_offs} responses in a row were cut off while calling a tool. "
            "Raise `model_max_output_tokens`, or ask for smaller steps"
        )

    async def _ask_model_once(self) -> tuple[list[Entry], bool]:
        """The response, and whether it was cut off."""
        turn, conversation = self._turn, self._conversation
        request = attrs.evolve(
            self._prefix,
            entries=tuple(conversation.entries),
            output_schema=turn.start.output_schema,
        )
        reply = Reply(turn, "review" if self._private else "turn")
        try:
            response = await sample(turn, self._model, request, reply)
        except AnswerRefused:
            reply.cut_short()  # the user keeps what was shown; sent back, it would be refused again
            raise
        except BaseException:
            conversation.add(turn.id, *reply.cut_short())
            raise
        conversation.add(turn.id, *reply.entries)
        self.compactor.note_response(response.tokens)
        if not self._private:
            report_usage(turn, self._model, response.tokens)
        return reply.entries, response.cut_off

    async def _run_together(self, calls: Sequence[ToolCall]) -> None:
        if calls:
            async with trio.open_nursery() as nursery:
                for number, call in enumerate(calls, 1):
                    await _give_way(number)
                    nursery.start_soon(self._run_call, call, name=f"call of {call.name}")

    async def _run_call(self, call: ToolCall) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        self._turn.tool_calls += 1
        with structlog.contextvars.bound_contextvars(call_id=call.call_id), noting_items() as shown:
            try:
                result = await self._carry_out(call)
            except* StoreFailure:
                raise
            except* Exception:
                log.exception("tool.crashed", tool=call.name)
                result = result_of(call, "The tool failed unexpectedly.", failed=True)
        if result.failed and not shown:
            reason = "".join(part.text for part in result.content if isinstance(part, Text))
            self._turn.show_item(refusal_item(self._turn.new_item_id(), call, reason))
        self._conversation.add(self._turn.id, result)
        if fingerprint := self._setup.fingerprint:
            self._fingerprints.append(fingerprint(call, result))

    async def _carry_out(self, call: ToolCall) -> ToolResult:
        try:
            if tool := self._tool_for(call):
                return result_of(call, await tool.run(call, self._turn))
            offered = ", ".join(tool.spec.name for tool in self._setup.tools) or "none"
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {offered}.")
        except ToolError as error:
            return result_of(call, str(error), failed=True)

    def _tool_for(self, call: ToolCall) -> Tool | None:
        return self._tools.get((call.namespace, call.name))


async def _give_way(call_number: int) -> None:
    """Each call begins in a pass of the event loop of its own, or many would slow other threads."""
    if call_number > 1:
        await trio.lowlevel.checkpoint()
