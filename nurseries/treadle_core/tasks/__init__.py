"""What runs in a turn: the agent loop, a compaction, a review or the user's command."""
