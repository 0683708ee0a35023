"""Parses the command line, runs the command, and reports its errors and warnings."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence

from fastai_fasttok.cli import encode, inspect, verify
from fastai_fasttok.errors import FastTokError, printable
from fastai_fasttok.version import __version__

FAILED = 2
INTERRUPTED = 130


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fasttok", description="Tokenize files with fastai's exact tokens, in seconds."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, module in (("encode", encode), ("inspect", inspect), ("verify", verify)):
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=module.DESCRIPTION,
            usage=module.USAGE,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may not be Unicode
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
        try:
            return int(parsed.run(parsed))
        except (FastTokError, OSError) as error:
            _tell("error", error)
            return FAILED
        except KeyboardInterrupt:
            return INTERRUPTED


def _tell(kind: str, message: object) -> None:
    print(f"fasttok: {kind}: {printable(str(message))}", file=sys.stderr)
