"""A turn's tools as the user's settings leave them: some switched off, and all seen by hooks."""

import functools
from collections.abc import Iterable, Mapping

import attrs

from treadle.hooks.thread_hooks import ToolUse
from treadle.text import codec, lenient
from treadle.tools.calls import arguments_of
from treadle.tools.context import ToolContext
from treadle.tools.edits.shell_patches import patch_in
from treadle.tools.gate import Gate, blocked
from treadle_config.settings import Features
from treadle_core.ports import ToolSpec
from treadle_core.tasks.resources import Tool
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import Part, ToolCall, text_of
from treadle_core.values.errors import ToolError

_FEATURE_OF = {
    **dict.fromkeys(("exec_command", "write_stdin"), "shell_tool"),
    **dict.fromkeys(("spawn_agent", "send_input", "wait_agent"), "multi_agent"),
    **dict.fromkeys(("close_agent", "resume_agent"), "multi_agent"),
    **dict.fromkeys(("create_goal", "get_goal", "update_goal"), "goals"),
    "request_permissions": "request_permissions_tool",
    "request_user_input": "request_user_input",
    "update_plan": "update_plan",
    "view_image": "view_image",
}
# A hook that guards one way of changing files must see the others too.
_EDITS = ("apply_patch", "Edit", "Write")
_NAMES = {
    "exec_command": ("Bash", "exec_command"),
    "apply_patch": _EDITS,
    "write_file": ("write_file", *_EDITS),
    "edit_file": ("edit_file", *_EDITS),
    "read_file": ("read_file", "Read"),
    "spawn_agent": ("spawn_agent", "Agent"),
}
# The argument that hooks know as `command`.
_COMMAND_IN = {"exec_command": "cmd", "apply_patch": "input"}


def guarded(tools: Iterable[Tool], context: ToolContext) -> list[Tool]:
    """Give this the tools themselves, so that nothing which stands for one is a way around it."""
    gate, off = context.gate, _switched_off(context.settings.features)
    on = [tool for tool in tools if not off or tool.spec.name not in off or tool.spec.namespace]
    return [_Hooked(tool, gate) for tool in on] if gate.hooks.watches_tools else on


@functools.cache
def _switched_off(features: Features) -> frozenset[str]:
    return frozenset(name for name, its in _FEATURE_OF.items() if not getattr(features, its))


@attrs.frozen
class _Hooked:
    _tool: Tool
    _gate: Gate

    @property
    def spec(self) -> ToolSpec:
        return self._tool.spec

    @property
    def runs_alone(self) -> bool:
        return self._tool.runs_alone

    async def run(self, call: ToolCall, turn: ActiveTurn) -> str | tuple[Part, ...]:
        hooks, made = self._gate.hooks, call
        # One more than there are, since a rewrite can turn a command into a patch.
        for index in range(len(self._uses(call)) + 1):
            if index < len(uses := self._uses(made)):
                objection, update = await hooks.before_tool(turn, uses[index])
                if objection:
                    raise blocked(f"A hook blocked this call: {objection}")
                if update is not None:
                    made = self._rewritten(made, update, inner=uses[index] if index else None)
        uses = self._uses(made)
        with self._gate.making(call, made, uses):
            result = await self._tool.run(made, turn)
        response = result if isinstance(result, str) else text_of(result)
        if uses[0].names[0] == "Bash":
            response = response.split("\nOutput:\n", 1)[-1]
        objections = [await hooks.after_tool(turn, use, response) for use in uses]
        return "\n".join(filter(None, objections)) or result

    def _uses(self, call: ToolCall) -> list[ToolUse]:
        """A patch that is typed as a command is both. Raises ToolError for bad arguments."""
        if call.namespace:
            joint = "__" if call.namespace.startswith("mcp__") else "."
            names = f"{call.namespace}{joint}{call.name}", call.name
            return [ToolUse(names, _as_given(call), call.call_id)]
        given = self._input(call)
        uses = [ToolUse(_NAMES.get(call.name, (call.name,)), given, call.call_id)]
        command = lenient.text(lenient.obj(given).get("command"))
        while call.name == "exec_command" and (typed := patch_in(command)):
            uses.append(ToolUse(_EDITS, {"command": typed.patch}, call.call_id))
            command = typed.rest
        return uses

    def _input(self, call: ToolCall) -> object:
        """As the tool will read it, so that no other spelling of an argument gets past a hook."""
        if (given := self._as_read(call)) is None:
            return _as_given(call)
        if call.name in _COMMAND_IN:
            return {"command": given[_COMMAND_IN[call.name]]}
        is_edit = call.name in ("write_file", "edit_file")
        return given | {"command": _as_patch(given)} if is_edit else given

    def _as_read(self, call: ToolCall) -> dict[str, object] | None:
        """None for a tool that does not say what it `takes`."""
        if (kind := getattr(self._tool, "takes", None)) is None:
            return None
        if call.free_text and call.name == "apply_patch":
            return {_COMMAND_IN[call.name]: call.arguments}
        return attrs.asdict(arguments_of(call, kind))

    def _rewritten(
        self, call: ToolCall, update: Mapping[str, object], inner: ToolUse | None
    ) -> ToolCall:
        if call.namespace or call.name not in _COMMAND_IN:
            return attrs.evolve(call, arguments=codec.dumps(update), free_text=False)
        if not isinstance(command := update.get("command"), str):
            raise ToolError("A hook meant to rewrite this call, but gave no `command`.")
        if inner:
            whole = lenient.text(lenient.obj(self._input(call))["command"])
            patch = lenient.text(lenient.obj(inner.input)["command"])
            command = whole.replace(patch, command.rstrip("\n") + "\n" * patch.endswith("\n"), 1)
        given = self._as_read(call) or lenient.obj(_as_given(call))
        arguments = {**given, _COMMAND_IN[call.name]: command}
        return attrs.evolve(call, arguments=codec.dumps(arguments), free_text=False)


def _as_given(call: ToolCall) -> object:
    parsed = lenient.parse(call.arguments.strip() or "{}")
    return call.arguments if parsed is None else parsed


def _as_patch(edit: Mapping[str, object]) -> str:
    """For a hook that was written for `apply_patch`, and looks for paths or lines in its text."""
    old, new = str(edit.get("old_string", "")), str(edit.get("new_string", edit.get("content")))
    heading = f"*** Update File: {edit['path']}\n@@" if old else f"*** Add File: {edit['path']}"
    lines = [*(f"-{line}" for line in old.splitlines()), *(f"+{line}" for line in new.splitlines())]
    return "\n".join(("*** Begin Patch", heading, *lines, "*** End Patch\n"))
