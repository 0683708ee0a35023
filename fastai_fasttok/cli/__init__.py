"""The `fasttok` command."""

from fastai_fasttok.cli.command import main

__all__ = ["main"]
