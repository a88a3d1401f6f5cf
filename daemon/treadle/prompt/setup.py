"""Puts together a turn's instructions and tools, so that its requests extend the thread's last."""

import functools
from collections.abc import Sequence

import attrs

from treadle.prompt import briefing, instructions, toolset
from treadle.prompt.briefing import Circumstances
from treadle.prompt.project_files import ProjectFiles
from treadle.prompt.toolset import Toolset
from treadle.tools import client_tools
from treadle.tools.context import ToolContext
from treadle_core.tasks.resources import Tool, TurnSetup
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.briefing import Briefing


def without_environment(turn: ActiveTurn) -> TurnSetup:
    now = instructions.without_environment(turn.settings)
    tools = Toolset(listed=list(client_tools.client_tools(turn.settings.dynamic_tools)))
    if turn.kind == "review":
        return TurnSetup(instructions=now.in_full, tools=tools.listed)
    return _continuing(turn, now, tools, servers=())


def for_review(turn: ActiveTurn, context: ToolContext, project: ProjectFiles) -> TurnSetup:
    """A review has a conversation of its own, which ends with its turn."""
    now = instructions.compose(turn.settings, context, project)
    return TurnSetup(instructions=now.in_full, tools=toolset.for_review(context).listed)


def for_work(
    turn: ActiveTurn,
    context: ToolContext,
    project: ProjectFiles,
    others: Sequence[Tool],
    servers: tuple[str, ...],
) -> TurnSetup:
    now = instructions.compose(turn.settings, context, project)
    kept = _kept(turn, now)
    listed_for = kept.tools_for if kept else toolset.circumstances_of(turn.settings)
    tools = toolset.for_work(context, turn.settings, listed_for, others)
    if tools.note:
        now = attrs.evolve(now, topics={**now.topics, "the last update on tools": tools.note})
    return _continuing(turn, now, tools, servers)


def _basis(turn: ActiveTurn, now: Circumstances) -> str:
    """Another model has no cache to keep, and other base instructions leave nothing of it."""
    settings = turn.settings
    return briefing.digest(
        settings.model_provider, settings.model, str(settings.has_environment), now.base
    )


def _kept(turn: ActiveTurn, now: Circumstances) -> Briefing | None:
    kept = turn.state.conversation.briefing
    return kept if kept and kept.basis == _basis(turn, now) else None


def _continuing(
    turn: ActiveTurn, now: Circumstances, tools: Toolset, servers: tuple[str, ...]
) -> TurnSetup:
    conversation = turn.state.conversation
    given = _kept(turn, now) or briefing.begin(
        now, _basis(turn, now), toolset.circumstances_of(turn.settings)
    )
    given = attrs.evolve(given, servers=servers)
    return TurnSetup(
        instructions=given.instructions,
        tools=tools.listed,
        unlisted_tools=tools.unlisted,
        catch_up=functools.partial(briefing.catch_up, conversation, turn.id, given, now),
    )
