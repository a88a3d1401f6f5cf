"""The one way in which an edit fails."""

from treadle_core.values.errors import ToolError


class EditError(ToolError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"No file was changed. {problem}")
