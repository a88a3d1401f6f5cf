"""The methods served: a module for each noun of the wire, with params beside their handlers."""

from treadle.methods import (
    background_terminals,
    choices,
    command,
    config,
    editing,
    history,
    mcp,
    models,
    operator,
    operator_reports,
    session,
    skills,
    threads,
    turns,
)
from treadle.methods.registry import table_of

METHODS = table_of(
    background_terminals,
    choices,
    command,
    config,
    skills,
    editing,
    history,
    mcp,
    models,
    operator,
    operator_reports,
    session,
    threads,
    turns,
)
