"""Reading and changing files for a model. Every edit becomes a plan, which `editor` runs."""
