"""`treadle serve` and `treadle app-server`: the daemon itself."""

import argparse
import os

from treadle.cli import startup
from treadle.cli.terminal import Failure
from treadle.rpc.transports import STDIO


def serve(arguments: argparse.Namespace) -> None:
    _run_daemon(arguments, is_service=True)


def app_server(arguments: argparse.Namespace) -> None:
    if arguments.listen in ([], [STDIO]) and os.environ.get("TREADLE_ATTACH") == "1":
        from treadle.cli.attach import attach

        arguments.connect, arguments.json = None, False
        attach(arguments)
    else:
        _run_daemon(arguments, is_service=False)


def _run_daemon(arguments: argparse.Namespace, *, is_service: bool) -> None:
    if bool(arguments.ws_auth) != bool(arguments.ws_token_file):
        raise Failure("--ws-auth capability-token and --ws-token-file go together")

    urls = arguments.listen or ([] if is_service else [STDIO])
    with startup.importing():
        from treadle.service import early_handshake

        is_on_stdio = urls == [STDIO] and not arguments.ws_auth
        opening = early_handshake.answer(arguments.config) if is_on_stdio else None
        from treadle.service import main as service
    from treadle.rpc.transports.addresses import AddressError
    from treadle.store.schema import UnusableStore
    from treadle_config.errors import SettingsError
    from treadle_core.values.errors import first_in

    problem = None
    try:
        service.main(
            arguments.config, urls, arguments.ws_token_file, opening, is_service=is_service
        )
    except* (SettingsError, AddressError, UnusableStore) as problems:
        problem = str(first_in(problems))
    if problem:
        raise Failure(problem)
