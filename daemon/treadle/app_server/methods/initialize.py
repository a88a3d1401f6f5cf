"""The handshake."""

import structlog

from treadle.app_server import handshake, notifications
from treadle.app_server.handshake import Capabilities, InitializeParams
from treadle.app_server.methods import config_warnings
from treadle.app_server.methods.client_config import thread_config
from treadle.app_server.methods.registry import Call, method
from treadle.rpc.connection import Client
from treadle_core.values.errors import Refusal

log = structlog.get_logger()


@method("initialize", urgent=True)
async def initialize(call: Call, params: InitializeParams) -> None:
    wishes = params.capabilities or Capabilities()
    if "\0" in (wishes.treadle_path or ""):
        raise Refusal("Invalid request: `treadlePath` cannot hold a NUL character")
    opted_out = frozenset(wishes.opt_out_notification_methods or ())
    flags, cwd = wishes.treadle_config, wishes.treadle_cwd or call.cwd
    call.connection.client = client = Client(
        name=params.client_info.name[:200],
        experimental=bool(wishes.experimental_api),
        opted_out=opted_out if wishes.experimental_api else opted_out | notifications.EXPERIMENTAL,
        wants_positions=bool(wishes.treadle_positions),
        unattended=bool(wishes.treadle_unattended),
        cwd=wishes.treadle_cwd,
        search_path=wishes.treadle_path or None,
        config=thread_config(call.daemon.configuration, flags, cwd) if flags else {},
    )
    log.info(
        "connection.opened",
        transport=call.connection.transport,
        client=client.name,
        experimental=client.experimental,
        opted_out=sorted(opted_out),
    )
    call.reply(handshake.result(call.daemon.folders))
    await config_warnings.on_connecting(call)
