"""Turning values into text and back: JSON, and excerpts of long output."""
