"""The methods served: a module for each noun of the wire, with params beside their handlers."""

from treadle.methods import (
    background_terminals,
    command,
    editing,
    history,
    models,
    session,
    skills,
    threads,
    turns,
)
from treadle.methods.registry import table_of

METHODS = table_of(
    background_terminals, command, skills, editing, history, models, session, threads, turns
)
