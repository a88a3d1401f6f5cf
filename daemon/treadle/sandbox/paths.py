"""Facts about paths that the sandbox's modules share."""

import functools
import os
import shutil
from collections.abc import Iterable, Iterator

# Seen from the daemon, these show its own memory, environment and descriptors.
KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")


def lineage(path: str) -> Iterator[str]:
    """An absolute path, and then each folder above it."""
    yield path
    while path != "/":  # several times as quick as `dirname`, and each command needs hundreds
        yield (path := path.rpartition("/")[0] or "/")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def real_paths(paths: Iterable[os.PathLike[str] | str]) -> set[str]:
    """As `realpath` of each, but quick where many lie in one folder. Blocks."""
    real_folder = functools.cache(os.path.realpath)
    found = set()
    for folder, name in map(os.path.split, paths):
        path = os.path.normpath(os.path.join(real_folder(folder), name))
        found.add(os.path.realpath(path) if os.path.islink(path) else path)
    return found


def system_program(name: str) -> str | None:
    """Not from PATH, which may lead into a folder that a model can write in."""
    return shutil.which(name, path="/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin")
