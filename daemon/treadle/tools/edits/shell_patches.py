"""Recognises `apply_patch` typed as a shell command, which models trained on it often do."""

import contextlib
import re
import shlex

import attrs

_WORD = r"""(?:'[^']*'|"[^"$`]*"|[^\s'"$`;&|<>()*?]+)"""
_PROGRAM = r"apply_?patch"
_CD = re.compile(rf"\s*(?:cd[ \t]+(?P<folder>{_WORD})[ \t]*(?:&&|;|\n)\s*)?")
_HERE = r"""[ \t]*<<-?[ \t]*(?P<quote>['"]?)\\?(?P<end>\w+)(?P=quote)[ \t]*"""
_BODY = r"\r?\n(?P<patch>.*?)(?:^[ \t]*(?P=end)[ \t\r]*$(?P<rest>.*)|\Z)"
_HERE_DOCUMENTS = [
    re.compile(opening + _BODY, re.DOTALL | re.MULTILINE)
    for opening in (
        rf"{_PROGRAM}{_HERE}(?:&&(?P<then>[^\n]*))?",
        rf"cat{_HERE}\|[ \t]*{_PROGRAM}[ \t]*(?:&&(?P<then>[^\n]*))?",
    )
]


@attrs.frozen(kw_only=True)
class ShellPatch:
    patch: str
    folder: str  # of a `cd` before it, or empty
    rest: str = ""  # the commands after it


def patch_in(command: str) -> ShellPatch | None:
    """The patch is taken as it stands: nothing in it is expanded."""
    opening = _CD.match(command)
    assert opening is not None  # all of it is optional
    command = command[opening.end() :]
    with contextlib.suppress(ValueError):  # a quotation that does not end
        folder = "".join(shlex.split(opening["folder"] or ""))
        for form in _HERE_DOCUMENTS:
            if found := form.fullmatch(command):
                rest = f"{found['then'] or ''}\n{found['rest'] or ''}".strip()
                return ShellPatch(patch=found["patch"], folder=folder, rest=rest)
        if re.match(rf"{_PROGRAM}[ \t]+['\"]", command):
            _, patch = shlex.split(command)
            return ShellPatch(patch=patch, folder=folder)
    return None
