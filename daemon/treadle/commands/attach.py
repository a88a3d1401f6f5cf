"""`treadle attach`: the running daemon on standard input and output. It imports no Trio."""

import argparse
import contextlib
import json
import socket
import sys
import threading

from treadle.commands.channels import Channel, Lost, dial
from treadle.commands.client import Object, own_surroundings

# After the end of input, requests that are under way get this long, as they do on stdio.
GRACE_SECONDS = 5


def attach(arguments: argparse.Namespace) -> None:
    surroundings = own_surroundings(arguments.config)
    with dial(arguments.connect, arguments.ws_token_file) as channel:
        bridge = _Bridge(channel, surroundings)
        # A thread for each direction, so that neither can hold up the other.
        threading.Thread(target=bridge.carry_input, daemon=True).start()
        bridge.carry_output()


class _Bridge:
    def __init__(self, channel: Channel, surroundings: Object) -> None:
        self._channel = channel
        self._surroundings = surroundings
        self._unanswered: set[str] = set()  # the ids, as JSON
        self._answered = threading.Condition()
        self._input_ended = False

    def carry_input(self) -> None:
        # Not through sys.stdin, whose lock this thread would hold against the exit.
        with contextlib.suppress(OSError), open(0, "rb", closefd=False) as lines:
            for line in filter(None, map(bytes.strip, lines)):
                self._channel.socket.sendall(self._channel.encode(self._prepared(line)))
            self._input_ended = True
            with self._answered:
                self._answered.wait_for(lambda: not self._unanswered, GRACE_SECONDS)
        with contextlib.suppress(OSError):
            self._channel.socket.shutdown(socket.SHUT_RDWR)

    def carry_output(self) -> None:
        try:
            while True:
                messages = self._channel.receive()
                sys.stdout.buffer.write("\n".join([*messages, ""]).encode())
                sys.stdout.buffer.flush()
                self._note_replies(messages)
        except Lost:
            if not self._input_ended:
                raise

    def _prepared(self, line: bytes) -> bytes:
        """As it came, but for `initialize`. What is malformed is for the daemon to refuse."""
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return line
        if not isinstance(message, dict) or not {"id", "method"} <= message.keys():
            return line
        with self._answered:
            self._unanswered.add(json.dumps(message["id"]))
        if message["method"] == "initialize" and isinstance(params := message.get("params"), dict):
            capabilities = params.get("capabilities") or {}
            if isinstance(capabilities, dict):
                params["capabilities"] = capabilities | self._surroundings
                return json.dumps(message).encode()
        return line

    def _note_replies(self, messages: list[str]) -> None:
        for text in messages:
            if self._unanswered and not text.startswith('{"method"'):
                with self._answered:
                    self._unanswered.discard(json.dumps(json.loads(text).get("id")))
                    self._answered.notify()
