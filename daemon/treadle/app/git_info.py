"""The branch, commit and origin of the repository that a thread starts in.

They are read from git's files, since running git would take longer than all else in starting a
thread. Whatever cannot be read that way is left unknown.
"""

import os
import re

from treadle.sandbox.paths import lineage
from treadle_core.values.settings import GitInfo

MAX_FILE_CHARACTERS = 4 * 2**20

_SHA = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_ORIGIN = re.compile(r'^\s*\[remote "origin"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE)
_CREDENTIALS = re.compile(r"(?<=://)(?!git@)[^/]*@")


def read_git_info(cwd: str) -> GitInfo | None:
    """Blocks. None outside a repository."""
    marks = (os.path.join(folder, ".git") for folder in lineage(cwd))
    if (own := next(filter(os.path.exists, marks), None)) is None:
        return None
    # In a worktree or a submodule, `.git` is a file that names the real folder.
    if pointer := _text(own).removeprefix("gitdir: "):
        own = os.path.join(os.path.dirname(own), pointer)
    shared = os.path.join(own, _text(own, "commondir"))
    head, branch = _text(own, "HEAD"), None
    # A repository that keeps its references in a table names the branch `.invalid` here.
    if on_branch := re.fullmatch(r"ref: (refs/heads/([^.\s]\S*))", head):
        reference, branch = on_branch.groups()
        head = _text(shared, reference) or _packed(shared, reference)
    origin = _ORIGIN.search(_text(shared, "config"))
    found = GitInfo(
        branch=branch,
        sha=head if re.fullmatch(_SHA, head) else None,
        origin_url=_CREDENTIALS.sub("", origin[1].strip()) if origin else None,
    )
    return None if found == GitInfo() else found


def _packed(folder: str, reference: str) -> str:
    before, found, _ = f"{_text(folder, 'packed-refs')}\n".partition(f" {reference}\n")
    return before.rpartition("\n")[2] if found else ""


def _text(*path: str) -> str:
    if not os.path.isfile(name := os.path.join(*path)):
        return ""
    try:
        with open(name, encoding="utf-8", errors="replace") as file:
            return file.read(MAX_FILE_CHARACTERS).strip()
    except OSError:
        return ""
