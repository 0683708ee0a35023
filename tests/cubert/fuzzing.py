"""Random sources, options and vocabularies, through the compiled engine and the reference."""

import random
from itertools import pairwise

import pyarrow as pa

from fastai_fasttok.engines.cubert.engine import CubertEngine
from fastai_fasttok.engines.cubert.settings import KINDS, check_settings
from fastai_fasttok.texts import Markers, Texts
from tests.cubert import reference

_WORDS = [
    *("if", "None", "lambda", "continue", "print", "match", "x", "camelCase", "HTTP2Server"),
    *("__init__", "a__b", "URL", "q" * 17, "É", "é", "ß", "ǅ", "Ⅷ", "Ⓐ", "ª", "中", "𝐀", "²"),
    *("٣", "ͺ", "\u0301", "___NEWLINE___", "___EOS___", "___ERROR___", "___CARET___", "xxbos"),
]
_NUMBERS = [*"0001789__..eEjJxXbBoOaF+-", "0x", "0b", "0o", "1e", "1" * 16]
_STRINGS = [*"''\"\"\\\\\nbrufBRUF", "'''", '"""', "\\\n", "\\\r\n", "'a'", '"""a\nb"""', "'\\\n"]
_OPERATORS = [*"!%&*+,-./:;<=>@^|~", "**", "//", "<<", ">>", "...", "()", "[\n]", "{ }"]
_LAYOUT = [*"\n\n\n   \t\f\r#", "\r\n", "\n    ", "\n\t", "\n  ", "\n#", " " * 21, "\t" * 21]
_STRAYS = [*"()[]{}$?`\0\v\x1c\x85\xa0\u2028\ufeff\ud800😀\U0010ffff"]
GROUPS = [_WORDS, _NUMBERS, _STRINGS, _OPERATORS, _LAYOUT, _STRAYS]
_MAPPINGS = [
    None,
    {"^": "¬"},
    {"^": "<up>", " ": "␣", "é": "😀", "中": "\\", "N": "n_"},
    {"^": "!", "\n": reference.NEWLINE, "x": "\r"},
]


def random_source(rng):
    # A few groups at a time, so that the rare combinations within one turn up.
    fragments = [f for group in rng.sample(GROUPS, rng.randint(1, 5)) for f in group]
    fragments = rng.sample(fragments, rng.randint(2, len(fragments)))
    parts = rng.choices(fragments, k=rng.choice([0, 2, 5, 10, 20, 60]))
    if parts and rng.random() < 0.1:
        parts[rng.randrange(len(parts))] *= rng.randrange(100)
    if rng.random() < 0.2:
        parts.insert(rng.randint(0, len(parts)), chr(rng.randrange(rng.choice([0x250, 0x20000]))))
    return "".join(parts)


def random_options(rng):
    if rng.random() < 0.5:
        return {"skip_kinds": [], "reserved_words": [], "max_piece_length": 15, "mappings": None}
    return {
        "skip_kinds": rng.sample(KINDS, rng.randint(0, 3)),
        "reserved_words": rng.sample([*_WORDS, "'a'", "1" * 16, "#", ""], rng.randint(0, 12)),
        "max_piece_length": rng.choice([1, 2, 7, 15, 16, 19, 20, 21, 10**20]),
        "mappings": rng.choice(_MAPPINGS),
    }


def random_entries(rng, sources):
    """Parts of the sources' escaped tokens, some empty or repeated, and their characters."""
    tokens = [token for source in sources for token in reference.tokens(source)]
    entries = ["\\_u;0123456789"]
    for token in rng.choices(tokens, k=rng.randrange(40)):
        escaped = token.replace("\\", "\\\\").replace("_", "\\u") + "_"
        entries.append(escaped[rng.choice([0, 0, 1, 2]) : rng.randint(0, len(escaped) + 3)])
    entries += sorted(set("".join(entries)))
    rng.shuffle(entries)
    return entries


def _as_column(rng, sources):
    if rng.random() < 0.7 or any("\ud800" <= c <= "\udfff" for s in sources for c in s):
        return sources
    return pa.chunked_array([pa.array(["(", *sources], pa.large_string())[1:]])


def _expected_row(sources, markers, entries, options):
    if entries is not None:
        return [i for source in sources for i in reference.model_ids(source, entries, **options)]
    row = []
    for place, source in enumerate(sources):
        row += markers.before(place).split() + reference.tokens(source, **options)
    return row + markers.end.split()


def check_one(rng: random.Random) -> None:
    """Compare the engine with the reference on one random batch. Needs Python 3.10 or 3.11."""
    assert reference.AVAILABLE, "The reference needs the tokenize module of Python 3.10 or 3.11."
    height = rng.randint(1, 12)
    columns = [[random_source(rng) for _ in range(height)] for _ in range(rng.choice([1, 1, 2]))]
    rows = list(zip(*columns, strict=True))
    options = random_options(rng)
    entries = random_entries(rng, columns[0]) if rng.random() < 0.3 else None
    markers = Markers(*(rng.random() < 0.2 for _ in range(3)))
    texts = Texts([_as_column(rng, column) for column in columns], markers, rng.randrange(100))
    expected = [_expected_row(row, markers, entries, options) for row in rows]
    faulty_rows = [
        number
        for number, row in enumerate(rows, texts.first_row)
        if any(reference.lex(source) is reference.FAILURE for source in row)
    ]

    engine = CubertEngine(check_settings(entries, **options))
    engine.limit_cache(rng.choice([0, 1 << 17, 1 << 24]))
    for _ in ("cold", "warm"):
        chunk = engine.encode(texts)
        found = chunk.ids.tolist() if entries else [chunk.itos[i] for i in chunk.ids]
        for row, wanted, (start, stop) in zip(rows, expected, pairwise(chunk.offsets), strict=True):
            assert found[start:stop] == wanted, (row, options, entries, found[start:stop], wanted)
        assert chunk.faulty_rows == faulty_rows, rows
