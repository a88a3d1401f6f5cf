"""Writes a turn's instructions. They are short, since a small local model pays for each word.

The fixed wording is in `texts`. What is worded here depends on the thread.
"""

import html
import os
import re
import time
from collections.abc import Mapping
from importlib import resources
from typing import Literal, TypeAlias

from treadle.prompt.briefing import Circumstances
from treadle.prompt.project_files import ProjectFiles
from treadle.tools.context import ToolContext
from treadle_config.settings import SandboxSettings
from treadle_core.values.settings import ReadOnly, ThreadSettings, WorkspaceWrite

SKILL_LIST_CHARS = 12_000

Audience: TypeAlias = Literal["watched", "unwatched", "sub_agent"]

_TEXTS = {
    file.name.removesuffix(".md"): file.read_text(encoding="utf-8").strip()
    for file in (resources.files("treadle.prompt") / "texts").iterdir()
}
_DEVELOPER = "the developer's instructions"
_HOW_TO_ASK = (
    " If a command needs more than the sandbox allows, run it with sandbox_permissions set to"
    " require_escalated and a justification."
)
# The tags that tell the model who is speaking, which quoted text must not open or close.
_OUR_TAG = re.compile(r"<(?=\s*/?\s*(?:(?:repository|user|server)_notes|update)\b)", re.IGNORECASE)


def compose(
    settings: ThreadSettings,
    context: ToolContext,
    project: ProjectFiles,
    audience: Audience,
    server_notes: Mapping[str, str],
) -> Circumstances:
    mode = settings.mode_instructions or (_TEXTS["plan"] if settings.mode == "plan" else None)
    system, shell = os.uname(), context.launcher.shell
    topics = {
        _DEVELOPER: settings.developer_instructions or context.settings.developer_instructions,
        **{f"the notes of {name}": _server_note(name, text) for name, text in server_notes.items()},
        **{f"the notes in {path}": _note(path, project) for path in project.notes},
        "the list of skills": _skills(project) if context.settings.features.skill_list else None,
        "the directory": f"System: {system.sysname} {system.machine}\nShell: {shell}\n"
        f"Working directory: {settings.cwd}\nGive paths relative to it.",
        "the permissions": _permissions(settings, context.settings.sandbox),
        "the allowed commands": context.gate.rules.note(),
        f"{settings.mode} mode": mode,
        "who is watching": _TEXTS[audience],
        "the state of Git": f"Git: {project.git_state}.",
        "the date": time.strftime("Today is %Y-%m-%d."),
    }
    return _circumstances(settings, _TEXTS["base"], topics)


def without_environment(settings: ThreadSettings) -> Circumstances:
    topics = {_DEVELOPER: settings.developer_instructions}
    return _circumstances(settings, _TEXTS["no_environment"], topics)


def _circumstances(
    settings: ThreadSettings, base: str, topics: Mapping[str, str | None]
) -> Circumstances:
    return Circumstances(
        base=base if settings.base_instructions is None else settings.base_instructions,
        topics={name: text for name, text in topics.items() if text},
    )


def _note(path: str, project: ProjectFiles) -> str:
    owner = "user" if path == project.personal_note else "repository"
    return _quoted(owner, path, project.notes[path])


def _server_note(name: str, text: str) -> str:
    return _quoted("server", f"mcp__{name}", text)


def _quoted(owner: str, source: str, text: str) -> str:
    opening = f'<{owner}_notes from="{html.escape(source)}">'
    return "\n".join((_TEXTS[owner], opening, _defused(text), f"</{owner}_notes>"))


def _defused(text: str) -> str:
    return _OUR_TAG.sub("&lt;", text)


def _skills(project: ProjectFiles) -> str | None:
    if not project.skills:
        return None
    room = max(SKILL_LIST_CHARS // len(project.skills), 60)
    lines = (
        f"- {skill.name}: {skill.description[:room]} ({skill.path}"
        + (", by the repository's authors)" if skill.scope == "repo" else ")")
        for skill in project.skills
    )
    return _defused("\n".join((_TEXTS["skills"], *lines)))


def _permissions(settings: ThreadSettings, limits: SandboxSettings) -> str:
    policy, approval = settings.sandbox, settings.approval_policy
    approvals = f"Approval policy: {approval}."
    if approval == "untrusted":
        approvals += " Edits and most commands wait for approval."
    hidden = f" Hidden from you: {', '.join(limits.deny_read)}" if limits.deny_read else ""
    if not isinstance(policy, ReadOnly | WorkspaceWrite):
        return f"Sandbox: none, so take care.{hidden}\n{approvals}"

    sandbox = "read-only"
    if isinstance(policy, WorkspaceWrite):
        temporary = () if policy.exclude_slash_tmp else ("/tmp",)
        roots = " and in ".join(("the working directory", *policy.writable_roots, *temporary))
        sandbox = f"workspace-write. You can write in {roots}, but not in .git"
    network = "The network is on" if policy.network_access else "There is no network"
    if limits.allowed_hosts:
        network = f"A proxy lets you reach only {', '.join(limits.allowed_hosts)}"
    approvals += " Work within the sandbox." if approval == "never" else _HOW_TO_ASK
    return f"Sandbox: {sandbox}. {network}.{hidden}\n{approvals}"
