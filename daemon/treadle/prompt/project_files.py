"""Finds the AGENTS.md files and the skills that apply in a directory. Everything here blocks."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence

import attrs

from treadle.prompt.skills import Skill, SkillError, SkillScope, parse_skill
from treadle.sandbox import files
from treadle.sandbox.boundary import Boundary, lineage
from treadle_config.folders import Folders

MAX_FILE_BYTES = 2**20
MAX_SKILLS = 500
# Skills may be sorted into folders, this many deep.
_SKILL_DEPTH = 3
_NOTE_NAMES = ("AGENTS.override.md", "AGENTS.md")


@attrs.define(eq=False)
class ProjectFiles:
    notes: dict[str, str] = attrs.field(factory=dict)  # by path, the most general first
    skills: list[Skill] = attrs.field(factory=list)
    problems: dict[str, str] = attrs.field(factory=dict)  # by path


@attrs.frozen
class ProjectFileReader:
    _folders: Folders

    def read(self, cwd: str, draw: Callable[[], Boundary], *, notes_bytes: int) -> ProjectFiles:
        """A repository can link to any file, so each is read within the boundary."""
        project = ProjectFiles()
        draw = functools.cache(draw)  # most directories have nothing to read
        if notes_bytes > 0:
            self._read_notes(cwd, draw, notes_bytes, project)
        self._read_skills(_project_folders(cwd), draw, project)
        return project

    def note_paths(self, cwd: str) -> list[str]:
        personal = _note_in(self._folders.config) or _note_in(self._folders.codex_home)
        return list(dict.fromkeys(filter(None, (personal, *map(_note_in, _project_folders(cwd))))))

    def _read_notes(
        self, cwd: str, draw: Callable[[], Boundary], room: int, project: ProjectFiles
    ) -> None:
        # The nearest file is the most to the point, so it is the last to be cut.
        for path in reversed(self.note_paths(cwd)):
            try:
                content = files.read_text(path, draw(), MAX_FILE_BYTES).strip().encode()
            except OSError as error:
                project.problems[path] = f"it was not read: {error.strerror}"
                continue
            if len(content) > room:
                project.problems[path] = "it was cut short: raise project_doc_max_bytes"
            if content := content[:room]:
                project.notes = {path: content.decode(errors="ignore"), **project.notes}
                room -= len(content)

    def _read_skills(
        self, folders: Sequence[str], draw: Callable[[], Boundary], project: ProjectFiles
    ) -> None:
        owners = [self._folders.config, self._folders.codex_home, self._folders.home / ".agents"]
        roots: dict[str, SkillScope] = {
            os.path.join(folder, owner, "skills"): "repo"
            for folder in reversed(folders)
            for owner in (".agents", ".codex")
        }
        roots |= {os.path.join(owner, "skills"): "user" for owner in owners}
        found: dict[str, SkillScope] = {}
        for root, scope in roots.items():
            for path in _skill_files(root, _SKILL_DEPTH):
                found.setdefault(os.path.realpath(path), scope)
        for path, scope in found.items():
            if len(project.skills) == MAX_SKILLS:
                project.problems[path] = f"it and the rest were left out: {MAX_SKILLS} is the limit"
                return
            try:
                text = files.read_text(path, draw(), MAX_FILE_BYTES)
                project.skills.append(parse_skill(text, path, scope))
            except OSError as error:
                project.problems[path] = f"it was not read: {error.strerror}"
            except SkillError as error:
                project.problems[path] = str(error)


def _project_folders(cwd: str) -> list[str]:
    """From the repository's root down to `cwd`; outside a repository, just `cwd`."""
    folders = []
    for folder in lineage(os.path.normpath(cwd)):
        folders.append(folder)
        if os.path.exists(os.path.join(folder, ".git")):
            return folders[::-1]
    return folders[:1]


def _note_in(folder: str | os.PathLike[str]) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, n) for n in _NOTE_NAMES)), None)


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
