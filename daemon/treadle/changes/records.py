"""Small records in files of their own, and the locks that guard them."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import cattrs

from treadle.changes.errors import ChangeError

T = TypeVar("T")

# Not the protocol's codec, which would repair the names of files that are not UTF-8.
_converter = cattrs.Converter()


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return _converter.structure(json.loads(path.read_bytes()), kind)
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, cattrs.BaseValidationError):
        raise ChangeError(f"{path} is damaged; remove it to go on without it") from None


def save(path: Path, record: object) -> None:
    """Whole or not at all. Only one writer may be at work on a path."""
    draft = path.with_suffix(".draft")
    with open(draft, "w") as file:
        file.write(json.dumps(_converter.unstructure(record)))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Yields whether the lock was taken. It ends with its process, however that ends."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
            taken = True
        except BlockingIOError:
            taken = False
        yield taken
    finally:
        os.close(descriptor)
