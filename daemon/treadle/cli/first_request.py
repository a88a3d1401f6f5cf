"""`treadle prompt`: what a new thread in this directory would send to its model."""

import argparse
import json

from treadle.cli import turns
from treadle.cli.inputs import absolute
from treadle.cli.terminal import Styled, say, say_json, warn_once


def prompt(arguments: argparse.Namespace) -> None:
    turns.set_flags(arguments, model=arguments.model, sandbox_mode=arguments.sandbox)
    with turns.connected(arguments) as client:
        request = client.call("treadle/prompt", cwd=arguments.cd and absolute(arguments.cd))
    for warning in request.pop("warnings"):
        warn_once(warning)
    if arguments.json:
        say_json(request)
        return
    say(Styled("Model", "bold"))
    say(f"{request['model'] or 'none chosen'}, from {request['modelProvider'] or 'no provider'}\n")
    say(Styled("Instructions", "bold"))
    say(f"{request['instructions']}\n")
    say(Styled("Tools", "bold"))
    for tool in request["tools"]:
        name = "__".join(filter(None, (tool["namespace"], tool["name"])))
        say(Styled(name, "cyan"), f": {tool['description']}")
        say(Styled(f"  {json.dumps(tool['parameters'], ensure_ascii=False)}", "dim"))
