"""Finds the AGENTS.md files and the skills that apply in a directory. Everything here blocks."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence

import attrs

from treadle.briefing.skills import Skill, SkillError, SkillScope, parse_skill
from treadle.sandbox import files
from treadle.sandbox.boundary import Boundary, lineage
from treadle_config.folders import Folders

MAX_GUIDE_BYTES = 2**20
MAX_SKILLS = 500
# Skills may be sorted into folders, this many deep.
_SKILL_DEPTH = 3
_GUIDE_NAMES = ("AGENTS.override.md", "AGENTS.md")


@attrs.define(eq=False)
class Guides:
    notes: dict[str, str] = attrs.field(factory=dict)  # by path, the most general first
    skills: list[Skill] = attrs.field(factory=list)
    problems: dict[str, str] = attrs.field(factory=dict)  # by path


@attrs.frozen
class Library:
    _folders: Folders

    def read(self, cwd: str, draw: Callable[[], Boundary], *, notes_bytes: int) -> Guides:
        """A repository can link to any file, so each is read within the boundary."""
        guides = Guides()
        draw = functools.cache(draw)  # most directories have nothing to read
        if notes_bytes > 0:
            self._read_notes(cwd, draw, notes_bytes, guides)
        self._read_skills(_project_folders(cwd), draw, guides)
        return guides

    def note_paths(self, cwd: str) -> list[str]:
        personal = _guide_in(self._folders.config) or _guide_in(self._folders.codex_home)
        return list(dict.fromkeys(filter(None, (personal, *map(_guide_in, _project_folders(cwd))))))

    def _read_notes(
        self, cwd: str, draw: Callable[[], Boundary], room: int, guides: Guides
    ) -> None:
        # The nearest file is the most to the point, so it is the last to be cut.
        for path in reversed(self.note_paths(cwd)):
            try:
                content = files.read_text(path, draw(), MAX_GUIDE_BYTES).strip().encode()
            except OSError as error:
                guides.problems[path] = f"it was not read: {error.strerror}"
                continue
            if len(content) > room:
                guides.problems[path] = "it was cut short: raise project_doc_max_bytes"
            if content := content[:room]:
                guides.notes = {path: content.decode(errors="ignore"), **guides.notes}
                room -= len(content)

    def _read_skills(
        self, project: Sequence[str], draw: Callable[[], Boundary], guides: Guides
    ) -> None:
        owners = [self._folders.config, self._folders.codex_home, self._folders.home / ".agents"]
        shelves: dict[str, SkillScope] = {
            os.path.join(folder, owner, "skills"): "repo"
            for folder in reversed(project)
            for owner in (".agents", ".codex")
        }
        shelves |= {os.path.join(owner, "skills"): "user" for owner in owners}
        found: dict[str, SkillScope] = {}
        for shelf, scope in shelves.items():
            for path in _skill_files(shelf, _SKILL_DEPTH):
                found.setdefault(os.path.realpath(path), scope)
        for path, scope in found.items():
            if len(guides.skills) == MAX_SKILLS:
                guides.problems[path] = f"it and the rest were left out: {MAX_SKILLS} is the limit"
                return
            try:
                text = files.read_text(path, draw(), MAX_GUIDE_BYTES)
                guides.skills.append(parse_skill(text, path, scope))
            except OSError as error:
                guides.problems[path] = f"it was not read: {error.strerror}"
            except SkillError as error:
                guides.problems[path] = str(error)


def _project_folders(cwd: str) -> list[str]:
    """From the repository's root down to `cwd`; outside a repository, just `cwd`."""
    folders = []
    for folder in lineage(os.path.normpath(cwd)):
        folders.append(folder)
        if os.path.exists(os.path.join(folder, ".git")):
            return folders[::-1]
    return folders[:1]


def _guide_in(folder: str | os.PathLike[str]) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, n) for n in _GUIDE_NAMES)), None)


def _skill_files(folder: str, depth: int) -> Iterator[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return
    if "SKILL.md" in names:
        yield os.path.join(folder, "SKILL.md")
    elif depth > 0:
        for name in names:
            if not name.startswith("."):
                yield from _skill_files(os.path.join(folder, name), depth - 1)
