"""Reads a language's rules from the installed spaCy, without waiting for torch.

spaCy imports torch if it can, which takes seconds and has no say in the tokens. Hiding torch from
it here would spoil spaCy for the rest of the user's program, so a child process is asked.
"""

import functools
import json
import subprocess
import sys
from importlib.util import find_spec
from typing import cast

from fastai_fasttok.engines.words.settings import SplitterSettings

_PROGRAM = """\
import sys
sys.modules["torch"] = None
lang, *sys.path = sys.argv[1:]
import json, os, spacy
from fastai_fasttok.engines.words.splitters import read_splitter
splitter = read_splitter(None, lang)
print(json.dumps(splitter.settings), flush=True)
os._exit(0)
"""


def read_settings(lang: str) -> SplitterSettings | None:
    """None if this process may as well import spaCy, or must, as for a language that is wrong."""
    # Once spaCy is imported, the user may have changed it. A frozen program would start itself.
    if "spacy" in sys.modules or "torch" in sys.modules or hasattr(sys, "frozen"):
        return None
    try:
        answer = _ask_child(lang, *map(str, sys.path)) if find_spec("torch") else "null"
        settings = cast(SplitterSettings | None, json.loads(answer))
    except (OSError, TypeError, ValueError, subprocess.SubprocessError):
        return None
    is_plain_data = settings and settings["type"] == "spacy" and not settings["has_code"]
    return settings if is_plain_data else None


@functools.cache
def _ask_child(*arguments: str) -> str:
    command = [sys.executable, "-c", _PROGRAM, *arguments]
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, check=True, text=True
    ).stdout
