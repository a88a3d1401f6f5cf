"""`treadle attach`: the running daemon on standard input and output. It imports no Trio."""

import argparse
import contextlib
import json
import os
import socket
import sys
import threading

from treadle.cli.client import Object, own_surroundings
from treadle.cli.connect import Lost, dial, receive
from treadle.cli.terminal import Failure, say_json

INTERNAL_ERROR = -32603


def attach(arguments: argparse.Namespace) -> None:
    try:
        _relay(arguments)
    except Failure as failure:
        if arguments.json:  # for a client that reads only the protocol, and would see it just end
            say_json({"id": None, "error": {"code": INTERNAL_ERROR, "message": str(failure)}})
        raise


def _relay(arguments: argparse.Namespace) -> None:
    surroundings, input_ended = own_surroundings(arguments.config), threading.Event()
    with dial(arguments.connect, arguments.ws_token_file) as daemon:
        # A thread for each direction, so that neither can hold up the other.
        threading.Thread(
            target=_carry_input, args=(daemon, surroundings, input_ended), daemon=True
        ).start()
        try:
            while True:
                rest = memoryview(receive(daemon))
                while rest:
                    rest = rest[os.write(sys.stdout.fileno(), rest) :]
        except Lost:
            if not input_ended.is_set():
                raise


def _carry_input(daemon: socket.socket, surroundings: Object, ended: threading.Event) -> None:
    # Not through sys.stdin, whose lock this thread would hold against the exit.
    with contextlib.suppress(OSError), open(0, "rb", closefd=False) as lines:
        for line in lines:
            daemon.sendall(_introduced(line, surroundings))
        ended.set()
    with contextlib.suppress(OSError):
        daemon.shutdown(socket.SHUT_WR)  # the daemon answers what is under way, and then closes


def _introduced(line: bytes, surroundings: Object) -> bytes:
    """As it came, unless it is a well-formed `initialize`. The daemon judges all the rest."""
    with contextlib.suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):
        message = json.loads(line)
        if message["method"] == "initialize":
            params = message["params"]
            params["capabilities"] = (params.get("capabilities") or {}) | surroundings
            return f"{json.dumps(message)}\n".encode()
    return line
