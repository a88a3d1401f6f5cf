"""What the tools of one loaded thread work with."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Set

import attrs

from treadle.changes.recorder import Recorder
from treadle.processes.enclosure import Enclosure
from treadle.processes.environment import with_search_path
from treadle.processes.launcher import Launcher
from treadle.sandbox.boundary import Boundaries, Boundary
from treadle.tools.gate import Gate
from treadle.tools.terminals import Terminals
from treadle.tools.worker import Worker
from treadle_config.settings import Settings
from treadle_core.turns.turn import ActiveTurn


@attrs.frozen(kw_only=True, eq=False)
class ToolContext:
    settings: Settings
    launcher: Launcher
    environment: Callable[[Settings], Mapping[str, str]]
    secrets: Callable[[Settings], Set[str]]  # the variables that `environment` withholds
    boundaries: Boundaries
    enclosure: Enclosure
    terminals: Terminals
    gate: Gate
    changes: Recorder
    worker: Worker

    def changing_files(
        self, turn: ActiveTurn, call_id: str
    ) -> contextlib.AbstractAsyncContextManager[None]:
        return self.changes.acting(turn, call_id, self.settings, self.terminals.running)

    def environment_for(self, turn: ActiveTurn) -> Mapping[str, str]:
        info = turn.state.info
        identity = {"CODEX_THREAD_ID": info.id, "CODEX_SESSION_ID": info.session_id}
        env = {**self.environment(self.settings), **identity, "CODEX_CI": "1"}
        return with_search_path(env, turn.settings.search_path, self.settings)

    def boundary_for(self, turn: ActiveTurn) -> Callable[[], Boundary]:
        """A function that draws the turn's boundary as of now. Call it in a worker thread."""
        grants = self.gate.grants_for(turn)
        settings = turn.settings
        return functools.partial(self.boundaries.draw, settings.sandbox, settings.cwd, grants)
