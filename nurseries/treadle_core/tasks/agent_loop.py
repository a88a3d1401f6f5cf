"""The agent loop: ask the model, run the tools it calls, and ask again until it has answered."""

from collections.abc import Mapping, Sequence

import attrs
import structlog
import trio

from treadle_core.ports import Model, ModelRequest
from treadle_core.state.conversation import Conversation
from treadle_core.tasks import compaction
from treadle_core.tasks.resources import Resources, Tool, TurnSetup
from treadle_core.tasks.sampling import Reply, answer_in, report_usage, sample
from treadle_core.turns.refused_calls import noting_items, refusal_item
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import Entry, Text, ToolCall, ToolResult, result_of
from treadle_core.values.errors import ContextOverflow, StoreFailure, ToolError

log = structlog.get_logger()


@attrs.frozen(eq=False)
class AgentLoop:
    _turn: ActiveTurn
    _conversation: Conversation
    _model: Model
    _setup: TurnSetup
    _tools: Mapping[tuple[str | None, str], Tool]

    @classmethod
    async def open(
        cls, turn: ActiveTurn, resources: Resources, conversation: Conversation
    ) -> "AgentLoop":
        """With a conversation other than the thread's own, only the tools' items are shown."""
        model = resources.model(turn.settings)
        setup = await resources.prepare(turn)
        taken = (*setup.unlisted_tools, *setup.tools)
        tools = {(tool.spec.namespace, tool.spec.name): tool for tool in taken}
        return cls(turn, conversation, model, setup, tools)

    @property
    def _private(self) -> bool:
        return self._conversation is not self._turn.state.conversation

    async def run(self) -> str:
        """Go on until the model has answered all input, and return its last answer."""
        turn, mailbox = self._turn, self._turn.state.mailbox
        mailbox.deliver_to_this_turn()
        while True:
            # A turn can be stopped just as it wakes, and must not take the next turn's mail.
            await trio.lowlevel.checkpoint_if_cancelled()
            if not self._private:
                mail = [each.input for each in mailbox.take()]
                for unread in mail + turn.inbox.take():
                    turn.state.consume_input(turn.id, unread)
            if compaction.is_due(self._conversation, self._model):
                await compaction.compact(turn, self._conversation, self._model)
            self._setup.catch_up()
            response = await self._ask_model()
            if calls := [entry for entry in response if isinstance(entry, ToolCall)]:
                mailbox.deliver_to_this_turn()
                await self.run_calls(calls)
            else:
                mailbox.keep_for_next_turn()
                if not await turn.inbox.has_more():
                    return answer_in(response)

    async def run_calls(self, calls: Sequence[ToolCall]) -> None:
        # A call that is not on disk could be made again after a crash, unknown to the model.
        await self._turn.save()
        side_by_side: list[ToolCall] = []
        for call in calls:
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

    async def _ask_model(self) -> list[Entry]:
        turn, conversation = self._turn, self._conversation
        request = ModelRequest(
            instructions=self._setup.instructions,
            entries=tuple(conversation.entries),
            tools=[tool.spec for tool in self._setup.tools],
            output_schema=turn.start.output_schema,
        )
        reply = Reply(turn, self._private)
        try:
            response = await sample(turn, self._model, request, reply)
        except BaseException as failure:
            conversation.overflowed |= isinstance(failure, ContextOverflow)
            conversation.add(turn.id, *reply.cut_short())
            raise
        conversation.add(turn.id, *reply.entries)
        conversation.tokens = response.tokens.total_tokens or conversation.tokens
        if not self._private:
            report_usage(turn, self._model, response.tokens)
        return reply.entries

    async def _run_together(self, calls: Sequence[ToolCall]) -> None:
        if calls:
            async with trio.open_nursery() as nursery:
                for call in calls:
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
