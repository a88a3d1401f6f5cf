"""What a client's menus can offer: modes and permission profiles."""

from typing import get_args

from treadle.app_server.methods.overrides import PERMISSION_PROFILES
from treadle.app_server.methods.registry import Call, NoParams, method
from treadle_core.values.settings import Mode

_ALLOWS = {
    "read-only": "Read files, and change nothing",
    "workspace-write": "Change files in the working directory",
    "danger-full-access": "Run with no sandbox",
}


@method("collaborationMode/list", experimental=True)
async def list_modes(call: Call, params: NoParams) -> object:
    return {"data": [{"name": mode.title(), "mode": mode} for mode in get_args(Mode)]}


@method("permissionProfile/list")
async def list_permission_profiles(call: Call, params: NoParams) -> object:
    data = [
        {"id": name, "description": _ALLOWS[sandbox], "allowed": True}
        for name, sandbox in PERMISSION_PROFILES.items()
    ]
    return {"data": data, "nextCursor": None}


@method("hooks/list")
async def list_hooks(call: Call, params: NoParams) -> object:
    """treadle runs no hooks."""
    return {"data": []}


@method("experimentalFeature/list")
async def list_experiments(call: Call, params: NoParams) -> object:
    """Nor has it features to switch on."""
    return {"data": [], "nextCursor": None}
