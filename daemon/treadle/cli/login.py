"""`treadle login` and `treadle logout`. As in Codex, they speak on standard error."""

import argparse
import getpass
import os

from treadle.cli import inputs
from treadle.cli.daemons import connect_or_embed
from treadle.cli.prompts import STDIN
from treadle.cli.terminal import BAD_USAGE, Failure, remark


def login(arguments: argparse.Namespace) -> int:
    if arguments.action == "status":
        with connect_or_embed(arguments) as client:
            account = client.call("account/read")["account"]
        remark("Logged in using an API key" if account else "Not logged in")
        return 0 if account else 1
    if os.isatty(STDIN):
        try:
            key = getpass.getpass("OpenAI API key: ")
        except EOFError:
            key = ""
    elif arguments.with_api_key:
        key = inputs.read_text(STDIN, "standard input")
    else:
        raise Failure("give --with-api-key, and pipe the key to standard input", BAD_USAGE)
    if not key.strip():
        raise Failure("no API key was given")
    with connect_or_embed(arguments) as client:
        client.call("account/login/start", type="apiKey", apiKey=key)
    remark("Successfully logged in")
    return 0


def logout(arguments: argparse.Namespace) -> None:
    with connect_or_embed(arguments) as client:
        account = client.call("account/read")["account"]
        client.call("account/logout")
    remark("Successfully logged out" if account else "Not logged in")
