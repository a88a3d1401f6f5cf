"""The checks of `treadle doctor`. A running daemon makes them, since its keys and limits count."""

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Literal

import attrs
import trio

from treadle.models.providers import Providers
from treadle.resources import SharedResources
from treadle.store import schema
from treadle_config import loader
from treadle_config.errors import SettingsError
from treadle_config.folders import Folders
from treadle_config.settings import Settings
from treadle_core.values.errors import ModelError

LOW_DISK_BYTES = 256 * 2**20


@attrs.frozen
class Finding:
    name: str
    verdict: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    fix: str | None = None


def check_settings(
    folders: Folders, environ: Mapping[str, str], flags: Sequence[str], in_force: Settings | None
) -> Finding:
    """Blocks."""
    path, reload = folders.settings_file, "`systemctl --user reload treadle`, or send it SIGHUP"
    try:
        configuration = loader.load(folders, environ, flags)
    except SettingsError as error:
        return Finding("settings", "failed", str(error), "Correct that setting.")
    problems = list(configuration.warnings)
    fixes = ["Remove or correct those keys."] if problems else []
    if in_force and in_force != configuration.settings:
        problems.append(f"{path} has changed since the daemon read it")
        fixes.append(f"Run {reload}.")
    if problems:
        return Finding("settings", "warning", "\n".join(problems), " ".join(fixes))
    return Finding(
        "settings", "ok", str(path) if path.exists() else f"defaults; there is no {path}"
    )


async def check_provider(providers: Providers, settings: Settings, folders: Folders) -> Finding:
    try:
        return Finding("provider", "ok", await providers.check(settings))
    except ModelError as error:
        fix = (
            f"The model and its provider are set in {folders.settings_file}. "
            f"The service takes keys from {folders.config / 'env'} as it starts."
        )
        return Finding("provider", "failed", error.error.message, fix)


async def check_sandbox(resources: SharedResources) -> Finding:
    if problem := await resources.check_sandbox():
        fix = "Install bubblewrap, and let this user create user namespaces."
        return Finding("sandbox", "failed", problem, fix)
    return Finding("sandbox", "ok", "a command ran under bubblewrap")


def check_store(folders: Folders, write_failure: str | None) -> Finding:
    """Blocks. Reads the header alone: `treadle check` reads every row."""
    path = folders.data / schema.DATABASE_NAME
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    if write_failure or not os.access(nearest, os.W_OK):
        problem = write_failure or f"{nearest} is not writable"
        return Finding(
            "store", "failed", problem, f"Make room in {folders.data}, and make it writable."
        )
    try:
        if nearest == path:
            schema.read_format(path)
    except (schema.UnusableStore, schema.StoreError) as error:
        return Finding("store", "failed", str(error), "`treadle check` tells more.")
    free = shutil.disk_usage(nearest).free
    note = "" if nearest == path else " (not made yet)"
    detail = f"{path}{note}, with {free / 2**30:.1f} GiB free"
    if free < LOW_DISK_BYTES:
        return Finding(
            "store", "warning", detail, "Free some disk space; `treadle prune` may help."
        )
    return Finding("store", "ok", detail)


async def check_all(
    configuration: loader.Configuration,
    providers: Providers,
    resources: SharedResources,
    write_failure: str | None = None,
) -> list[Finding]:
    folders, settings = configuration.folders, configuration.settings
    sources = folders, configuration.environ, configuration.overrides
    return [
        await trio.to_thread.run_sync(check_settings, *sources, settings),
        await check_provider(providers, settings, folders),
        await check_sandbox(resources),
        await trio.to_thread.run_sync(check_store, folders, write_failure),
    ]
