"""The params and the result of `initialize`. Light to import, so that it can be answered early."""

import attrs

from treadle import PROTOCOL_VERSION, __version__
from treadle_config.folders import Folders


@attrs.frozen(kw_only=True)
class ClientInfo:
    name: str


@attrs.frozen(kw_only=True)
class Capabilities:
    experimental_api: bool | None = None
    opt_out_notification_methods: tuple[str, ...] | None = None
    treadle_positions: bool | None = None
    treadle_unattended: bool | None = None
    treadle_cwd: str | None = None
    treadle_path: str | None = None
    treadle_config: tuple[str, ...] | None = None


@attrs.frozen(kw_only=True)
class InitializeParams:
    client_info: ClientInfo
    capabilities: Capabilities | None = None


def result(folders: Folders) -> object:
    return {
        # Clients read the first version as the protocol's, and refuse to work with a low one.
        "userAgent": f"treadle/{PROTOCOL_VERSION} (treadle {__version__})",
        "codexHome": str(folders.config),
        "platformFamily": "unix",
        "platformOs": "linux",
    }
