"""Reads every source of settings.

The layers, of which a later one wins: the provider presets, Codex's config.toml, our own, the
chosen profile, the environment, `--config`, and what a client sets for one thread.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from treadle_config import layers
from treadle_config.errors import SettingsError
from treadle_config.folders import SETTINGS_FILE_NAME, Folders
from treadle_config.layers import Layer, Owner
from treadle_config.presets import preset_layers
from treadle_config.resolve import last_to_set, resolve
from treadle_config.settings import Settings
from treadle_config.tables import merge
from treadle_config.values import Anchors


@attrs.frozen(kw_only=True, eq=False)
class Configuration:
    """The settings in force, with the sources that they came from."""

    settings: Settings
    warnings: tuple[str, ...]
    folders: Folders
    layers: tuple[Layer, ...] = attrs.field(repr=False)
    environ: Mapping[str, str] = attrs.field(repr=False)
    overrides: Sequence[str] = attrs.field(repr=False)

    def for_thread(self, overrides: Mapping[str, object]) -> Settings:
        """The settings with a client's dotted keys on top. Nulls and unknown keys are ignored."""
        own = self._thread_layers(overrides) if overrides else []
        return resolve([*self.layers, *own], self.environ)[0] if own else self.settings

    def chosen_by(self, overrides: Mapping[str, object]) -> Mapping[str, Any]:
        """Only the values that those keys set, themselves or through the profile they name."""
        return merge(*(layer.values for layer in self._thread_layers(overrides)))

    def _thread_layers(self, overrides: Mapping[str, object]) -> list[Layer]:
        own = layers.thread_layer(overrides, self.layers[-1].source.anchors)
        if (name := own.values.get("profile")) and name != self.settings.profile:
            if not (profile := _profile_tables(name, self.layers)):
                raise SettingsError(f"config: `profile` names no [profiles.{name}] table")
            return [*profile, own]
        return [own] if own.values or own.bad else []


def load(
    folders: Folders,
    environ: Mapping[str, str],
    overrides: Sequence[str],
    *,
    draft: str | None = None,
) -> Configuration:
    """Blocks, and raises SettingsError. A `draft` is read in place of our own settings file."""
    anchors = Anchors(folders.home, _working_folder())
    files = list(_files(folders, SETTINGS_FILE_NAME, draft=draft))
    process = [*layers.environment_layers(environ, anchors), layers.flag_layer(overrides, anchors)]
    profile = _chosen_profile(folders, [*files, *process])
    stack = (*preset_layers(environ, anchors), *files, *profile, *process)
    settings, skipped = resolve(stack, environ)
    return Configuration(
        settings=settings,
        warnings=(*(warning for layer in stack for warning in layer.warnings()), *skipped),
        folders=folders,
        layers=stack,
        environ=environ,
        overrides=tuple(overrides),
    )


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # a daemon can outlive the folder that it was started in
        return Path("/")


def _files(
    folders: Folders, name: str, *, draft: str | None = None, profile: str | None = None
) -> Iterator[Layer]:
    """Codex's file of that name, then ours. Where they are one file, it counts as ours."""
    paths: dict[Owner, Path] = {"codex": folders.codex_home / name, "user": folders.config / name}
    if os.path.realpath(paths["codex"]) == os.path.realpath(paths["user"]):
        del paths["codex"]
    for owner, path in paths.items():
        text = draft if owner == "user" and draft is not None else layers.read_text(path)
        if text is not None:
            yield layers.file_layer(owner, path, text, folders.home, profile)


def _profile_tables(name: str, stack: Sequence[Layer]) -> list[Layer]:
    return [found for layer in stack if not layer.source.profile and (found := layer.profile(name))]


def _chosen_profile(folders: Folders, stack: Sequence[Layer]) -> list[Layer]:
    """A profile is a `[profiles.NAME]` table, or a file NAME.config.toml beside config.toml."""
    name = merge(*(layer.values for layer in stack)).get("profile")
    if name is None:
        return []
    file_name = f"{name}.{SETTINGS_FILE_NAME}"
    found = [*_profile_tables(name, stack), *_files(folders, file_name, profile=name)]
    if not found:
        cause = f"names neither a [profiles.{name}] table nor a file {folders.config / file_name}"
        raise SettingsError(last_to_set(("profile",), stack).source.complaint(("profile",), cause))
    return sorted(found, key=lambda layer: layer.source.owner != "codex")
