"""Notes that a command leaves for a thread's model, which reads them in its next turn."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from treadle_config.folders import Folders


def leave(folders: Folders, thread_id: str, text: str) -> None:
    (folder := Path(_folder(folders, thread_id))).mkdir(exist_ok=True)
    draft = folder.with_suffix(".draft")
    draft.write_text(text, "utf-8", "replace")
    draft.replace(folder / f"{time.time_ns()}.txt")


def are_waiting(folders: Folders, thread_id: str) -> bool:
    """One look-up beside the store, which is quicker than handing it to a worker thread."""
    return os.access(_folder(folders, thread_id), os.F_OK)


def waiting(folders: Folders, thread_id: str) -> dict[Path, str]:
    """The oldest first."""
    paths = sorted(Path(_folder(folders, thread_id)).iterdir())
    return {path: path.read_text("utf-8", "replace") for path in paths}


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink()
        if not any(path.parent.iterdir()):
            path.parent.rmdir()


def _folder(folders: Folders, thread_id: str) -> str:
    return f"{folders.snapshots}/threads/{thread_id}/untold"
