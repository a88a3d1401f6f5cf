"""Frozen values, and pure functions on them: what is shown, stored and sent to a model."""
