"""The methods served: a module for each noun of the wire, with params beside their handlers."""

from treadle.app_server.methods import (
    account,
    background_terminals,
    command,
    config,
    cost,
    editing,
    history,
    initialize,
    mcp,
    menus,
    models,
    operator,
    operator_reports,
    outcome,
    search,
    skills,
    threads,
    turns,
)
from treadle.app_server.methods.registry import table_of

METHODS = table_of(
    account,
    background_terminals,
    menus,
    command,
    config,
    skills,
    editing,
    history,
    mcp,
    models,
    operator,
    operator_reports,
    cost,
    outcome,
    search,
    initialize,
    threads,
    turns,
)
