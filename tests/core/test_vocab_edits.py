"""A vocabulary is read once for many calls, yet each call follows it as it is then."""

import copy
from collections import OrderedDict, UserDict
from types import SimpleNamespace

import pytest

from fastai_fasttok import FastTokError

WORDS = ["xxunk", "xxpad", "a", "fine", "film", "dull", "book"]
ROWS = pytest.mark.parametrize("rows", [1, 3])


def swap(vocab, first, second):
    vocab[first], vocab[second] = vocab[second], vocab[first]


def assert_edits_are_followed(tokenizer, vocab, edits, rows):
    """Each corpus is read only at the end, so it must also be deaf to the edits after its call."""
    corpora, wanted = [], []
    for edit in (copy.copy, *edits):
        edit(vocab)
        itos = list(vocab) if isinstance(vocab, list) else sorted(vocab, key=vocab.get)
        ids = [itos.index(word if word in itos else "xxunk") for word in ("a", "new", "film")]
        for _ in range(2):
            corpora.append(tokenizer.encode(["a new film"] * rows, vocab=vocab))
            wanted.append((ids * rows, list(range(0, 3 * rows + 1, 3)), itos))
    assert [(each.ids.tolist(), each.offsets.tolist(), each.itos) for each in corpora] == wanted


@ROWS
def test_an_edited_list(tokenizer, rows):
    edits = [
        lambda vocab: swap(vocab, 5, 6),
        lambda vocab: swap(vocab, 0, 4),
        lambda vocab: vocab.append("new"),
        lambda vocab: vocab.remove("a"),
    ]
    assert_edits_are_followed(tokenizer, list(WORDS), edits, rows)


@ROWS
@pytest.mark.parametrize("kind", [dict, OrderedDict, UserDict])
def test_an_edited_dict(tokenizer, kind, rows):
    edits = [
        lambda vocab: swap(vocab, "dull", "book"),
        lambda vocab: swap(vocab, "xxunk", "film"),
        lambda vocab: vocab.update(novel=vocab.pop("book")),
        lambda vocab: vocab.update(new=len(vocab)),
    ]
    assert_edits_are_followed(tokenizer, kind(zip(WORDS, range(7), strict=True)), edits, rows)


def test_a_new_dict_is_not_taken_for_a_deleted_one(tokenizer):
    for word in WORDS[2:]:
        assert tokenizer.encode(["a"], vocab={"xxunk": 0, word: 1}).itos == ["xxunk", word]


def test_a_dict_that_is_edited_into_a_wrong_one_is_refused(tokenizer):
    vocab = {"xxunk": 0, "a": 1, "b": 2}
    tokenizer.encode(["a"], vocab=vocab)
    vocab["b"] = 2.0
    with pytest.raises(FastTokError, match=r"'b' has 2\.0"):
        tokenizer.encode(["a"], vocab=vocab)


def test_editing_a_corpus_itos_changes_no_later_corpus(tokenizer):
    stoi = {word: number for number, word in enumerate(WORDS)}
    for vocab in (WORDS, tuple(WORDS), stoi, SimpleNamespace(itos=WORDS, stoi=stoi)):
        tokenizer.encode(["a"], vocab=vocab).itos[2] = "edited"
        assert tokenizer.encode(["a"], vocab=vocab).tokens(0) == ["a"]
