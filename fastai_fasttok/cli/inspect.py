"""`fasttok inspect`."""

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fastai_fasttok import display
from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.errors import InputError

SUMMARY = "show a stored corpus's settings, sizes, first rows and coverage"
USAGE = "%(prog)s DIR [--vocab FILE]"
DESCRIPTION = """\
Show what a stored corpus holds, and how much of it a vocabulary knows.
No pickle is run, from either.

example:
  fasttok inspect tokens --vocab itos.json
"""

_LONGEST_SETTING = 200
# Pickles of protocol 2 and later, and the zip archives that torch writes them into.
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"PK\x03\x04")
_AS_JSON = "Write the tokens out as a JSON list: json.dump(list(itos), open('itos.json', 'w'))."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="DIR", help="a stored corpus")
    parser.add_argument(
        "--vocab",
        metavar="FILE",
        help="a .json list of tokens, or a text file with one on each line (default: the corpus's "
        "own tokens)",
    )


def run(arguments: argparse.Namespace) -> int:
    corpus = TokenizedCorpus.load(arguments.corpus)
    vocab = corpus.itos if arguments.vocab is None else _read_vocabulary(Path(arguments.vocab))
    coverage = corpus.coverage(vocab)
    recipe = corpus.recipe
    settings = {"kind": recipe.kind, **recipe.settings} if recipe else {"kind": "your own code"}
    settings |= {f"marks {name}": value for name, value in corpus.markers._asdict().items()}
    columns = [] if corpus.columns is None else corpus.columns.column_names
    sizes = {"rows": len(corpus), "tokens": coverage.tokens, "distinct": coverage.distinct}
    facts = [*_described(settings), *_described({**sizes, "columns": columns})]
    rows: list[list[display.Cell]] = []
    for row in range(min(len(corpus), display.ROWS)):
        start = " ".join(corpus.spellings[i] for i in corpus[row][: display.TOKENS])
        rows.append([row, len(corpus[row]), start + " …" * (len(corpus[row]) > display.TOKENS)])
    tables = [display.Table([], facts), display.Table(["row", "length", "tokens"], rows)]
    print(display.as_text(tables), coverage, sep="\n\n")
    return 0


def _described(settings: Mapping[str, Any]) -> Iterator[list[str]]:
    for name, value in settings.items():
        if name == "splitter":
            yield from _described({k: v for k, v in value.items() if k != "has_code"})
            continue
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        if type(value) is int:
            text = f"{value:,}"
        elif len(text) > _LONGEST_SETTING:
            text = f"({len(value):,} {'characters' if isinstance(value, str) else 'entries'})"
        if text and value is not None:
            yield [name, text]


def _read_vocabulary(path: Path) -> list[str]:
    from fastai_fasttok.ingest.readers.charsets import TextFile, windows_notices

    with open(path, "rb") as raw:
        if raw.read(4).startswith(_PICKLES) or path.suffix in (".pkl", ".pickle"):
            raise InputError(f"{path} is a pickle, which could run code. {_AS_JSON}")
    file = TextFile(path, None)
    text = b"".join(file.pieces()).decode()
    if windows_notices([file]):
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8.")
    if ".json" not in (suffix.lower() for suffix in path.suffixes):
        tokens = [token for line in re.split("[\r\n]", text) if (token := line.strip(" \t"))]
    else:
        try:
            tokens = json.loads(text)
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON ({error}). {_AS_JSON}") from error
    if not (tokens and isinstance(tokens, list) and all(type(token) is str for token in tokens)):
        raise InputError(f"{path} holds no list of tokens. {_AS_JSON}")
    return tokens
