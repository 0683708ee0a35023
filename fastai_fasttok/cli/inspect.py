"""`fasttok inspect`."""

import argparse
import json
import re
from collections.abc import Mapping
from itertools import compress
from pathlib import Path
from typing import Any

from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.engines.rules import STAGES, adds_bos
from fastai_fasttok.engines.rules import of as rules_of
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.readers.common import InputOptions, Remedies
from fastai_fasttok.inspection import display
from fastai_fasttok.recipe import Recipe

SUMMARY = "show a stored corpus's size, first rows, coverage and tokenizer"
USAGE = "%(prog)s DIR [--vocab FILE]"
DESCRIPTION = """\
Show what a stored corpus holds, how many of its tokens are in a vocabulary,
and which tokenizer made it. This command never loads a pickle.

example:
  fasttok inspect tokens --vocab itos.json
"""

_LONGEST_SETTING = 200
_ARGUMENTS_SHOWN = (
    *("special_cases", "protect", "max_length", "padding_side", "truncation_side"),
    *("skip_kinds", "reserved_words", "max_piece_length", "mappings"),
)
# Pickles of protocol 2 and later, and the zip archives that torch writes them into.
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"PK\x03\x04")
# How GloVe's, word2vec's and fastText's files start: perhaps with the numbers of words and of
# dimensions, and then with a word and its numbers.
_VECTORS = re.compile(rb"\d+ \d+[ \r]*\n\S+ |\S+([ \t]-?\d[-+.eE\d]*){2,}[ \r]*(\n|\Z)")
_AS_JSON = "Write the tokens out as a JSON list: json.dump(list(itos), open('itos.json', 'w'))."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="DIR", help="a stored corpus")
    parser.add_argument(
        "--vocab",
        metavar="FILE",
        help="a .json list of tokens, or a text file with one token on each line (default: the "
        "corpus's own tokens)",
    )


def run(arguments: argparse.Namespace) -> int:
    corpus = TokenizedCorpus.load(arguments.corpus)
    vocab = None if arguments.vocab is None else _read_vocabulary(Path(arguments.vocab))
    coverage = corpus.coverage(vocab)
    has_bos, *others = corpus.markers
    has_bos |= bool(corpus.recipe and adds_bos(rules_of(corpus.recipe, "pre_rules")))
    markers = compress(("xxbos", "xxeos", "xxfld"), [has_bos, *others])
    contents = {
        "rows": len(corpus),
        "tokens": coverage.tokens,
        "distinct tokens": int((corpus.counts() > 0).sum()),
        "columns": "none" if corpus.columns is None else ", ".join(corpus.columns.column_names),
    }
    settings = {**_tokenizer_settings(corpus.recipe), "added to each row": list(markers)}
    print(display.as_text([_as_table(contents), display.first_rows(corpus)]))
    if vocab != []:
        print(f"\n{coverage}")
    print(f"\n{display.as_text([_as_table(settings)])}")
    return 0


def _tokenizer_settings(recipe: Recipe | None) -> dict[str, Any]:
    """The settings that a user chooses, under the names of their arguments."""
    if recipe is None:
        return {"tokenizer": "not stored (tokenizers that run your own code are never stored)"}
    settings = recipe.settings
    shown: dict[str, Any]
    if recipe.kind == "words":
        splitter = Splitter(settings["splitter"])
        version = recipe.fastai_version
        shown = {"tokenizer": f"FastTokenizer for fastai {version}", "tok_func": splitter}
    elif recipe.kind == "huggingface":
        shown = {"tokenizer": "Hugging Face", "source": settings.get("source")}
    else:
        shown = {"tokenizer": "CuBERT" if recipe.kind == "cubert" else recipe.kind}
        shown["vocab"] = (subwords := settings.get("vocabulary")) and f"{len(subwords):,} subwords"
    # A recipe has fastai's rules as "v1.fix_html".
    shown |= {stage: [rule[3:] for rule in settings.get(stage, ())] for stage in STAGES}
    return shown | {name: settings.get(name) for name in _ARGUMENTS_SHOWN}


def _as_table(values: Mapping[str, Any]) -> display.Table:
    rows = []
    for name, value in values.items():
        text = ", ".join(value) if isinstance(value, list) else str(value)
        if type(value) is int:
            text = f"{value:,}"
        elif isinstance(value, list | dict) and len(text) > _LONGEST_SETTING:
            text = f"({len(value):,} entries)"
        if text and value is not None:
            rows.append([name, text])
    return display.Table([], rows)


def _read_vocabulary(path: Path) -> list[str]:
    """The file's tokens. A file of word vectors, which may take gigabytes, gives an empty list."""
    from fastai_fasttok.files.readers.decoding import read_bytes, read_text

    start = next(read_bytes(path), b"")
    if start.startswith(_PICKLES) or path.suffix in (".pkl", ".pickle"):
        raise InputError(f"{path} is a pickle, which could run code. {_AS_JSON}")
    if _VECTORS.match(start):
        warn(
            f"{path} looks like word vectors: a word and its numbers on each line. Read as a token "
            "on each line, it would match nothing, so no coverage is shown. Pass a file of the "
            "words alone, such as `cut -d' ' -f1` makes, or use coverage(vectors) in Python."
        )
        return []
    text = "".join(read_text(path, InputOptions(remedies=Remedies(encoding=""))))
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
