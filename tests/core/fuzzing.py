"""Random checks of the word engine against the general engine, which calls spaCy and `re`."""

import functools
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow
import pytest
import spacy
from spacy.tokenizer import Tokenizer

from fastai_fasttok import FastTokenizer, FastTokError
from fastai_fasttok.core.numbering import Numbering
from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.engines.rules import STAGES, stock
from fastai_fasttok.native.compiled import token_table
from fastai_fasttok.native.id_arrays import to_strings
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Markers, Texts
from tests.awkward import PIECES, random_text
from tests.helpers import unchecked_strings
from tests.insides import general_engine
from tests.released import small_model

IS_SPACY_2 = spacy.__version__.startswith("2.")
# spaCy 2 needs another package for Russian.
LANGUAGES = ["en", "en", "en", "de", "el", "es", "hu", "pt", "bg" if IS_SPACY_2 else "ru", "tr"]


def assert_engines_agree(word_engine, reference, texts):
    assert word_engine.name == "words"
    got, wanted = (to_strings([engine.encode(texts)[:3]]) for engine in (word_engine, reference))
    for text, got_row, wanted_row in zip(texts.joined(), got, wanted, strict=True):
        assert got_row == wanted_row, f"{text!r}: {got_row} != {wanted_row}"


def assert_same_as_general_engine(tokenizer, texts):
    assert_engines_agree(*engines_of(tokenizer), Texts([texts]))


def engines_of(tokenizer):
    return tokenizer.pipeline.engine, general_engine(tokenizer)


@functools.cache
def _engines(lang, pre_rules, post_rules, protect):
    tokenizer = FastTokenizer(_blank(lang), lang, pre_rules, post_rules, protect=protect)
    engine, reference = engines_of(tokenizer)
    engine.cache = WordCache(max_bytes=400_000)  # small, so that it fills and starts again
    pieces = PIECES + list(_blank(lang).tokenizer.rules)[::5]
    return engine, reference, pieces + [*protect, *MARKERS] * (len(protect) and 60 // len(protect))


_blank = functools.cache(spacy.blank)
MARKERS = [" xxbos ", "xxeos", " xxfld 12", "xxfld ", " "]
PROTECTABLE = ["<ent>", "<e", "os", "x", "1", " a", "d 1", "é", "😀", "New York", "\n", "the", "s "]
OWN_PRE_RULES = [str.swapcase, lambda text: f"{text} xxeos", lambda text: text[1:]]
OWN_POST_RULES = [list, reversed, lambda tokens: [*(f" {token}É" for token in tokens), ""][1:]]


def _random_rules(order, known, usual, own):
    """Stock rules in any order or in their usual one, sometimes with the user's among them."""
    chosen = order.choices(list(known.values()), k=order.randint(0, 6))
    if order.random() < 0.5:
        chosen = usual[order.choice([0, 0, 3]) :]
    for _ in range(order.choice([0, 0, 1, 2])):
        chosen.insert(order.randint(0, len(chosen)), order.choice(own))
    return tuple(chosen)


def check_rules_and_languages(rng, orders=16):
    order = type(rng)(rng.randrange(orders))
    version = order.choice([1, 2])
    pre_rules, post_rules = (
        _random_rules(order, known, stock(version, stage), own)
        for (stage, known), own in zip(STAGES.items(), (OWN_PRE_RULES, OWN_POST_RULES), strict=True)
    )
    protect = tuple(order.sample(PROTECTABLE, order.choice([0, 0, 1, 3, 9])))
    engine, reference, pieces = _engines(order.choice(LANGUAGES), pre_rules, post_rules, protect)
    column = [random_text(rng, pieces) for _ in range(rng.randint(0, 6))]
    if rng.random() < 0.3:
        column = pyarrow.array(["skipped", *column], pyarrow.string())[1:]
    else:
        column.append(random_text(rng, [*pieces[::9], "\ud800", "\udfff"]))
    markers = Markers(*(rng.random() < 0.3 for _ in range(3)))
    columns = [column, column[::-1]][: rng.choice([1, 1, 2])]
    assert_engines_agree(engine, reference, Texts.check(columns, markers))


def random_pattern(rng, depth=0):
    """A pattern over a few characters, with every construct that the matcher knows."""

    def atom():
        return rng.choice(
            ["a", "b", "é", "-", r"\.", "[ab]", "[^a]", r"\w", r"\W", r"\d", ".", "(?i:É)"]
        )

    def item():
        kind = rng.random()
        if kind < 0.2:
            inside = atom() + rng.choice(["", atom()])
            return f"({rng.choice(['?=', '?!', '?<=', '?<!'])}{inside})"
        if kind < 0.27:
            return rng.choice([r"\b", "^", "$", r"\Z", f"(?={atom()}+-)"])
        body = f"(?:{atom()}(?:{random_pattern(rng, 1)}))" if kind < 0.45 and not depth else atom()
        return body + rng.choice(["", "", "", "?", "*", "+", "{2}", "{1,3}", "+?", "??", "{2,}"])

    options = ("".join(item() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 3)))
    return "|".join(options)


def check_patterns(rng):
    alphabet = [*"aabbéÉ--..1", " ", "\n"]
    exceptions = ["".join(rng.choices(alphabet[:-1], k=rng.randint(2, 5))) for _ in range(6)]
    rules = {text: [{"ORTH": text[:1]}, {"ORTH": text[1:]}] for text in exceptions[:3]}
    rules |= {text: [{"ORTH": text}] for text in exceptions[3:]}

    def compiled(template, chance=0.9):
        return re.compile(template.format(random_pattern(rng)) if rng.random() < chance else "x")

    tokenizer = Tokenizer(
        spacy.vocab.Vocab(),
        # spaCy caches the words of the exception added last, so that one is kept plain.
        {**rules, "ü": [{"ORTH": "ü"}]},
        compiled(rng.choice(["^(?:{})", "^{}"])).search,
        compiled(rng.choice(["(?:{})$", "(?:{})$", "{}$"])).search,
        compiled("{}").finditer,
        compiled("(?:{})$", chance=0.3).match,
        compiled("(?:{})$", chance=0.3).match,
        **({} if IS_SPACY_2 else {"faster_heuristics": rng.random() < 0.7}),
    )
    words = alphabet + exceptions
    column = ["".join(rng.choices(words, k=rng.randint(0, 8))) for _ in range(30)]
    ours = FastTokenizer(tokenizer, pre_rules=[], post_rules=[], special_cases=[])
    assert ours.pipeline.engine.name == "words"
    for text, tokens in zip(column, ours.process_all(column), strict=True):
        assert tokens == [token.text for token in tokenizer(text)], (text, ours.pipeline.recipe)


def check_raw_bytes(rng):
    """Arrow holds any bytes. They give the tokens of their text, or an error if they have none."""
    rows = [bytearray(random_text(rng).encode()) for _ in range(rng.randint(1, 4))]
    for row in rows:
        for _ in range(rng.choice([0, 0, 1, 3])):
            place = rng.randint(0, len(row))
            odd = rng.choice([rng.randbytes(1), b"\xff", b"\xf4\x90", b"\xed\xa0\x80", b""])
            row[place : place + rng.randint(0, 2)] = odd
    column, tokenizer = unchecked_strings(list(map(bytes, rows))), rng.choice(_every_kind())
    try:
        texts = [row.decode("utf-8", "surrogatepass") for row in rows]
    except UnicodeDecodeError:
        with pytest.raises(FastTokError, match="not valid UTF-8"):
            tokenizer.process_all(column)
    else:
        assert tokenizer.process_all(column) == tokenizer.process_all(texts), texts


@functools.cache
def _every_kind():
    return FastTokenizer(), FastTokenizer(fastai=2), FastTokenizer.from_cubert(), small_model()


def check_numbering(rng):
    """A job's threads may write a chunk at any time, up to the moment when it is waited for."""
    numbering, tables, queued, tokens, outputs = Numbering(), [token_table()], [], [], []

    def submit(function, *arguments):
        queued.append(task := functools.cache(lambda: function(*arguments)))
        return task

    for _ in range(rng.randint(0, 12)):
        if rng.random() < 0.2:
            tables.append(token_table())
        table = rng.choice(tables[-2:])
        table.add_all(map(str, rng.sample(range(200), 3)))  # which another chunk may have added
        row = [str(rng.randrange(rng.choice([5, 200]))) for _ in range(rng.randint(0, 40))]
        ids, itos = table.add_all(row), table
        if rng.random() < 0.1:  # as a worker process returns them
            itos = list(dict.fromkeys(row))
            ids = np.array(list(map(itos.index, row)), np.int32)
        tokens += row
        outputs.append(np.empty_like(ids))
        chunk = Encoded(ids, np.array([0, len(ids)]), itos)
        numbering.start_writing(chunk, outputs[-1], SimpleNamespace(submit=submit))
        rng.choice(queued)()
        numbering.finish_writing(keep=rng.randint(0, 5))
    numbering.finish_writing()
    itos = list(numbering.tokens())
    assert [itos[number] for ids in outputs for number in ids] == tokens
    assert list(zip(itos, numbering.counts(), strict=True)) == list(Counter(tokens).items())


def check_one(rng):
    if (kind := rng.random()) < 0.05:
        check_numbering(rng)
    elif kind < 0.15:
        check_patterns(rng)
    elif kind < 0.3:
        check_raw_bytes(rng)
    else:
        check_rules_and_languages(rng, orders=200)
