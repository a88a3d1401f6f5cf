"""Tells a command that shares the daemon which of its `--config` flags have no effect."""

from pathlib import Path

import attrs

from treadle.app_server.methods.registry import Call, method
from treadle_config import layers
from treadle_config.errors import SettingsError
from treadle_config.values import Anchors
from treadle_core.values.errors import Refusal


@attrs.frozen(kw_only=True)
class FlagsParams:
    flags: tuple[str, ...]


@method("treadle/ignoredFlags")
async def ignored_flags(call: Call, params: FlagsParams) -> object:
    try:
        layer = layers.flag_layer(params.flags, Anchors(call.daemon.folders.home, Path(call.cwd)))
    except SettingsError as error:
        raise Refusal(str(error)) from None
    return {"warnings": list(layer.warnings())}
