"""Rules: which commands run unasked, need approval or are forbidden."""
