"""The `apply_patch` tool."""

import os
from typing import ClassVar

import attrs
import trio

from treadle.tools import patch_files, patch_format
from treadle.tools.calls import arguments_of, record, scalar
from treadle.tools.context import ToolContext
from treadle.tools.gate import Declined, Proposal
from treadle.tools.patch_files import Plan, Version
from treadle.tools.patch_format import PatchError
from treadle.tools.policy import decide
from treadle_core.ports import ToolSpec
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import ToolCall
from treadle_core.values.events import DiffUpdated
from treadle_core.values.items import FileChange
from treadle_core.values.questions import PatchApproval

_DESCRIPTION = """\
Add, change, move or delete files. Give each change a few unchanged lines around it. Example:
*** Begin Patch
*** Add File: new.txt
+first line
*** Update File: src/app.py
*** Move to: src/main.py
@@ def greet():
 unchanged line
-old line
+new line
*** Delete File: old.txt
*** End Patch"""


@attrs.frozen(kw_only=True)
class _Patch:
    input: str


@attrs.define(eq=False)
class ApplyPatch:
    """Made anew for each turn, whose net effect on files it keeps."""

    _context: ToolContext
    _originals: dict[str, Version | None] = attrs.field(factory=dict, init=False)
    _diffs: dict[str, str] = attrs.field(factory=dict, init=False)
    runs_alone: ClassVar[bool] = True
    spec: ClassVar[ToolSpec] = ToolSpec(
        name="apply_patch",
        description=_DESCRIPTION,
        parameters=record("input", input=scalar("string", "The whole patch")),
        free_text=True,
    )

    async def run(self, call: ToolCall, turn: ActiveTurn) -> str:
        text = call.arguments if call.free_text else arguments_of(call, _Patch).input
        cwd, draw = turn.settings.cwd, self._context.boundary_for(turn)

        def prepare() -> tuple[Plan, list[str]]:
            boundary = draw()
            plan = patch_files.plan(patch_format.parse(text), cwd, boundary)
            return plan, [path for path in plan.after if boundary.access(path) != "write"]

        plan, outside = await trio.to_thread.run_sync(prepare, abandon_on_cancel=True)
        item = FileChange(id=turn.new_item_id(), changes=tuple(plan.changes))
        turn.start_item(item)
        ruling = decide(turn.settings.approval_policy, leaves_sandbox=bool(outside))
        proposal = _proposal(item, plan, outside, cwd)
        try:
            await self._context.gate.require(ruling, proposal, call, turn)
            await trio.to_thread.run_sync(self._commit, plan, cwd)
        except (Declined, PatchError) as error:
            declined = isinstance(error, Declined)
            turn.complete_item(attrs.evolve(item, status="declined" if declined else "failed"))
            raise
        turn.complete_item(attrs.evolve(item, status="completed"))
        diff = "".join(diff for _, diff in sorted(self._diffs.items()))
        turn.emit(DiffUpdated(turn_id=turn.id, diff=diff))
        done = (f"{each.kind.type} {each.kind.move_path or each.path}" for each in plan.changes)
        return "\n".join(("Patch applied:", *done))

    def _commit(self, plan: Plan, cwd: str) -> None:
        patch_files.commit(plan)
        for path, new in plan.after.items():
            original = self._originals.setdefault(path, plan.before[path])
            name = os.path.relpath(path, os.path.realpath(cwd))
            self._diffs[path] = patch_files.git_diff(name, original, new)


def _proposal(item: FileChange, plan: Plan, outside: list[str], cwd: str) -> Proposal:
    reason = f"The sandbox does not allow writing to {', '.join(outside)}" if outside else None
    return Proposal(
        item_id=item.id,
        question=PatchApproval(item_id=item.id, reason=reason),
        action={"type": "applyPatch", "cwd": cwd, "files": list(plan.after)},
        covers=plan.after.keys(),
    )
