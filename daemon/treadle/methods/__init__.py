"""The methods served: a module for each noun of the wire, with params beside their handlers."""

from treadle.methods import editing, history, models, session, threads, turns
from treadle.methods.registry import table_of

METHODS = table_of(editing, history, models, session, threads, turns)
