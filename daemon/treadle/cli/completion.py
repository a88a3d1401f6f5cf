"""`treadle completion`: a script that completes commands and options in a shell."""

import argparse

import shtab

from treadle.cli import parser


def completion(arguments: argparse.Namespace) -> None:
    print(shtab.complete(parser.build(), arguments.shell))
