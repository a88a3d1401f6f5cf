"""What a review is asked, and how its answer is put into words."""

import json
from typing import Literal, TypeAlias

import attrs

from treadle_core.values.ids import ItemId
from treadle_core.values.items import ReviewMarker

INSTRUCTIONS = """\
You review code changes. Read the change and enough of the code around it; change nothing.
Report only faults that the change brings in and that its author would want to fix: wrong results,
lost data, security holes, serious slowness. For each, say when it happens. Leave style alone.

End with one JSON object and nothing else:
{"findings": [{"title": "...", "body": "...", "priority": 0-3 (0 is worst),
  "confidence_score": 0-1, "code_location": {"absolute_file_path": "...",
  "line_range": {"start": 1, "end": 1}}}],
 "overall_correctness": "patch is correct" or "patch is incorrect",
 "overall_explanation": "...", "overall_confidence_score": 0-1}"""


@attrs.frozen(kw_only=True)
class UncommittedChanges:
    type: Literal["uncommittedChanges"] = "uncommittedChanges"


@attrs.frozen(kw_only=True)
class BaseBranch:
    type: Literal["baseBranch"] = "baseBranch"
    branch: str


@attrs.frozen(kw_only=True)
class Commit:
    type: Literal["commit"] = "commit"
    sha: str


@attrs.frozen(kw_only=True)
class Custom:
    type: Literal["custom"] = "custom"
    instructions: str


Target: TypeAlias = UncommittedChanges | BaseBranch | Commit | Custom


def subject_of(target: Target) -> str:
    match target:
        case UncommittedChanges():
            return "uncommitted changes"
        case BaseBranch():
            return f"changes against the branch {target.branch!r}"
        case Commit():
            return f"commit {target.sha!r}"
        case Custom():
            return target.instructions


def prompt_for(target: Target) -> str:
    hints = {
        "uncommittedChanges": "Staged, unstaged and untracked files all count.",
        "baseBranch": "Use git to compare the work tree with its merge base with that branch.",
        "commit": "Use git to see what it changed.",
    }
    hint = hints.get(target.type)
    return f"Review the {subject_of(target)}. {hint}" if hint else subject_of(target)


def exit_marker(item_id: ItemId, report: str = "The review did not finish.") -> ReviewMarker:
    """Clients stay in review mode until they see this, however the review went."""
    return ReviewMarker(type="exitedReviewMode", id=item_id, review=report)


def report_from(answer: str) -> str:
    """The verdict as prose. An answer in any other form is passed on as it is."""
    try:
        verdict = json.loads(answer[answer.index("{") : answer.rindex("}") + 1])
        findings = [_describe(finding) for finding in verdict["findings"]]
        return "\n\n".join([verdict["overall_explanation"], *findings])
    except (ValueError, LookupError, TypeError, RecursionError):
        return answer.strip() or "The reviewer gave no answer."


def _describe(finding: object) -> str:
    match finding:
        case {"title": title, "body": body, **rest}:
            priority = f"[P{rest['priority']}] " if rest.get("priority") is not None else ""
            return f"- {priority}{title}{_place(rest.get('code_location'))}\n  {body}"
    raise ValueError("not a finding")


def _place(location: object) -> str:
    match location:
        case {"absolute_file_path": path, "line_range": {"start": start, "end": end}}:
            return f" ({path}:{start}-{end})"
    return ""
