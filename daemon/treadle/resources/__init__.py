"""Gives each loaded thread its share of the outside: models, tools, processes and files."""
