"""What is near a path that names no file, so that a model need not spend a step on `ls`."""

import errno
import itertools
import os

from treadle.sandbox import files
from treadle.sandbox.boundary import Boundary
from treadle.sandbox.paths import is_within, lineage
from treadle.tools.edits.lines import as_shown

_SHOWN_NAMES = 40


def explained(error: OSError, path: str, cwd: str, boundary: Boundary) -> str:
    """The error's cause, and what the nearest folder holds if that bears on it. This blocks."""
    cause = f"{error.strerror}."
    if error.errno not in (errno.ENOENT, errno.EINVAL) or os.path.isfile(path):
        return cause
    try:
        folder = next(filter(os.path.isdir, lineage(files.resolve(path, boundary))))
        home = os.path.realpath(cwd)
        # A missing file outside the project is most often a made-up path to one inside it.
        if error.errno == errno.ENOENT and not is_within(folder, home):
            folder = home
        names = _names_in(files.resolve(folder, boundary), boundary)
    except OSError:
        return cause
    shown = ", ".join(sorted(names[:_SHOWN_NAMES])) or "nothing"
    more = " and more" if len(names) > _SHOWN_NAMES else ""
    place = "The working directory" if folder == home else f"The folder {folder}"
    return as_shown(f"{cause} {place} holds: {shown}{more}")


def _names_in(folder: str, boundary: Boundary) -> list[str]:
    with files.opened(folder) as descriptor, os.scandir(f"/proc/self/fd/{descriptor}") as entries:
        visible = (each for each in entries if not boundary.is_hidden(f"{folder}/{each.name}"))
        return [
            each.name + "/" * each.is_dir(follow_symlinks=False)
            for each in itertools.islice(visible, _SHOWN_NAMES + 1)
        ]
