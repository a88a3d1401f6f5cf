"""Changes our own settings file for a client, keeping the comments and layout of its owner."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import NamedTuple

from treadle_config import layers, view
from treadle_config.errors import SettingsError, VersionConflict
from treadle_config.loader import Configuration, load
from treadle_config.tables import Key, Table, lookup, parse_key, spell_key


class Edit(NamedTuple):
    key: str  # dotted
    value: object  # None removes the key
    merge: bool  # a table is merged into the one that is there, instead of replacing it


def write(
    configuration: Configuration, edits: Sequence[Edit], expected_version: str | None = None
) -> Table:
    """Apply all of the edits or none, and answer as `config/batchWrite` does. Blocks."""
    folders = configuration.folders
    path, result = Path(os.path.realpath(folders.settings_file)), configuration

    def change(text: str) -> str:
        nonlocal result
        if expected_version not in (None, view.version(text)):
            raise VersionConflict(f"{path} has changed since it was read; read it again")
        layers.file_layer("user", path, text, folders.home)  # a broken file is left alone
        draft = _edited(text, edits)
        result = load(folders, configuration.environ, configuration.overrides, draft=draft)
        return draft

    draft = rewrite(path, change)
    overridden = next(_overridden(result, edits), None)
    return {
        "status": "okOverridden" if overridden else "ok",
        "version": view.version(draft),
        "filePath": str(folders.settings_file),
        "overriddenMetadata": overridden,
    }


def rewrite(path: Path, change: Callable[[str], str]) -> str:
    """Replace a file's text in one step, and return the new text. Blocks."""
    path = Path(os.path.realpath(path))  # a link into someone's dotfiles stays
    try:
        with _locked(path.parent):
            text = change(layers.read_text(path) or "")
            _replace(path, text)
    except OSError as error:
        raise SettingsError(f"{path}: cannot be written: {error.strerror}") from None
    return text


def _edited(text: str, edits: Sequence[Edit]) -> str:
    import tomlkit  # slow to import, and most daemons never write

    document = tomlkit.parse(text.replace("\r\n", "\n"))
    for edit in edits:
        if not (key := parse_key(edit.key)):
            raise SettingsError(f"{edit.key!r:.80} is not a dotted key")
        try:
            _set(document, key, edit.value, edit.merge)
        except (ValueError, TypeError, RecursionError, tomlkit.exceptions.TOMLKitError):
            raise SettingsError(f"`{spell_key(key)}` cannot be given that value in TOML") from None
    draft = document.as_string()
    if len(draft.encode(errors="replace")) > layers.MAX_FILE_BYTES:
        raise SettingsError(
            f"the settings would be over the limit of {layers.MAX_FILE_BYTES} bytes"
        )
    return draft.replace("\n", "\r\n") if "\r\n" in text else draft


def _set(table: MutableMapping[str, object], key: Key, value: object, merge: bool) -> None:
    name, rest = key[0], key[1:]
    existing = table.get(name)
    if rest and isinstance(existing, MutableMapping):
        _set(existing, rest, value, merge)
    elif value is None:
        if not rest:
            table.pop(name, None)
    elif rest:
        _set(table, key[:-1], {key[-1]: value}, merge)
    elif merge and isinstance(value, Mapping) and isinstance(existing, MutableMapping):
        for inner_name, inner in value.items():
            _set(existing, (inner_name,), inner, merge)
    else:
        table[name] = _without_nulls(value)


def _without_nulls(value: object) -> object:
    if not isinstance(value, Mapping):
        return value
    return {name: _without_nulls(inner) for name, inner in value.items() if inner is not None}


def _overridden(configuration: Configuration, edits: Sequence[Edit]) -> Iterator[Table]:
    """Edits that have no effect, because a profile, a variable or a flag sets the same key."""
    for layer in reversed(view.chosen_layers(configuration)):
        source = layer.source
        if source.owner != "process" and not source.profile:
            return
        for edit in edits:
            if lookup(layer.written, key := parse_key(edit.key)) is not None:
                winner = f"the profile {source.profile}" if source.profile else source.name
                yield {
                    "message": f"`{spell_key(key)}` was saved, but {winner} overrides it",
                    "overridingLayer": view.metadata(layer),
                    "effectiveValue": lookup(view.visible(layer), key),
                }


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Several daemons may share the file. The lock is on its folder, as the file gets replaced."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
        os.fsync(fd)
    finally:
        os.close(fd)


def _replace(path: Path, text: str) -> None:
    fd, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(fd, "wb") as file:
            if path.exists():
                os.fchmod(fd, path.stat().st_mode)
            file.write(text.encode())
            file.flush()
            os.fsync(fd)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
