"""`corpus.vocab()`, and `vocab=` for tokenizers of words."""

import pickle
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning, TokenizedCorpus
from fastai_fasttok.storage import encode_files, load_arrays, save_arrays
from tests.insides import without_compiled_modules
from tests.storage.helpers import assert_same, sentences, splitter, write_table

WORDS = splitter()
VOCAB = ["xxunk", "xxpad", "a", "b"]
TEXTS = ["a new b", "", "b"]


def rows_of(rows):
    return [row.tolist() for row in rows]


@pytest.mark.parametrize(
    ("vocab", "expected"),
    [
        *[(kind(VOCAB), [[2, 0, 3], [1, 1, 1], [3, 1, 1]]) for kind in (list, np.array, pd.Index)],
        (["", "[UNK]", "b", "a"], [[3, 1, 2], [0, 0, 0], [2, 0, 0]]),
        ({"<OOV>": 1, "a": 2, "b": 3, "xxpad": 0}, [[2, 1, 3], [0, 0, 0], [3, 0, 0]]),
        ({"b": np.int64(90), "<pad>": 7, "a": 0, "<unk>": 8}, [[0, 8, 90], [7] * 3, [90, 7, 7]]),
        (["<pad>", "<unk>", "a", "xxunk", "xxpad", "b"], [[2, 1, 5], [0, 0, 0], [5, 0, 0]]),
    ],
)
def test_each_kind_of_vocabulary(vocab, expected):
    arrays = WORDS.encode_padded(TEXTS, vocab=vocab)
    assert arrays["input_ids"].tolist() == expected
    assert arrays["attention_mask"].tolist() == [[1, 1, 1], [0, 0, 0], [1, 0, 0]]
    corpus = WORDS.encode(TEXTS, vocab=vocab)
    assert rows_of(corpus) == [expected[0], [], expected[2][:1]]
    assert corpus.tokens(0)[::2] == ["a", "b"]
    assert [
        token.id for w in WORDS.explain(TEXTS[0], vocab).words for token in w.tokens
    ] == expected[0]


@settings(max_examples=80)
@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "c", "xxpad"]), max_size=9), max_size=9),
    st.sampled_from([True, False, "max_length"]),
    st.sampled_from([None, "left", "right"]),
    st.integers(1, 10),
    st.booleans(),
)
def test_rows_are_cut_and_padded(rows, padding, side, length, is_compiled):
    ids = [[VOCAB.index(t) if t in VOCAB else 0 for t in row][:length] for row in rows]
    width = {True: max(map(len, ids), default=0), False: 0, "max_length": length}[padding]

    def padded(row, pad):
        return (
            [pad] * (width - len(row)) + row if side == "left" else row + [pad] * (width - len(row))
        )

    options = {"max_length": length, "truncation": True, "padding": padding, "padding_side": side}
    tokenizer, texts = splitter(n_cpus=2), list(map(" ".join, rows))
    with pytest.MonkeyPatch.context() as patch:
        if not is_compiled:
            without_compiled_modules(patch)
        arrays = tokenizer.encode_padded(texts, vocab=VOCAB, **options)
    assert arrays["input_ids"].tolist() == [padded(row, 1) for row in ids]
    assert arrays["attention_mask"].tolist() == [padded([1] * len(row), 0) for row in ids]


MAKERS = {
    "compiled": lambda: FastTokenizer(n_cpus=2),
    "protect": lambda: FastTokenizer(n_cpus=2, protect=["<ent>"], fastai=2),
    "post-rule": lambda: FastTokenizer(n_cpus=2, post_rules=[sorted]),
    "general": lambda: splitter(n_cpus=2),
}


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("options", "width"),
    [
        ({}, None),
        ({"max_length": 500, "truncation": True}, None),
        ({"max_length": 30}, 30),
        ({"max_length": 4, "truncation": True, "return_tensors": "pt"}, 4),
        ({"max_length": 103, "padding": "max_length", "pad_to_multiple_of": 8}, 104),
    ],
)
def test_rows_of_many_chunks(kind, side, options, width):
    if "return_tensors" in options:
        pytest.importorskip("torch")
    tokenizer, texts = MAKERS[kind](), sentences(6000)
    # The widest row comes late, and some of the vocabulary's tokens come later, or never.
    texts[4000], texts[5500] = " ".join(f"<ent> w{n}" for n in range(20)), "late \udc80 café"
    tokens = ["late", "never", "café", "\udc80", "<ent>", "xxpad", "xxunk", ",", "word3", "Word3,"]
    vocab = {token: 3 * number for number, token in enumerate(tokens)}
    rows = MAKERS[kind]().process_all(texts)
    rows = [[vocab.get(token, vocab["xxunk"]) for token in row][:width] for row in rows]
    for _ in range(2):  # the second call finds the vocabulary in the engine's table
        arrays = tokenizer.encode_padded(texts, vocab=vocab, padding_side=side, **options)
        length = width or max(map(len, rows))
        for key, values, pad in [
            ("input_ids", rows, vocab["xxpad"]),
            ("attention_mask", [[1] * len(row) for row in rows], 0),
        ]:
            fills = [[pad] * (length - len(row)) for row in values]
            pairs = zip(*((fills, values) if side == "left" else (values, fills)), strict=True)
            assert arrays[key].tolist() == [first + second for first, second in pairs]
    assert_same(tokenizer.encode(texts), MAKERS[kind]().encode(texts))


def test_a_row_that_is_too_long_is_named_in_any_chunk():
    tokenizer, texts = FastTokenizer(n_cpus=2), ["a b"] * 30_000
    texts[21_612] = texts[29_000] = "a b c"
    with pytest.raises(FastTokError, match="Row 21612 has 3 tokens"):
        tokenizer.encode_padded(texts, vocab=VOCAB, padding="max_length", max_length=2)


def test_the_masks_can_be_asked_for_or_left_out():
    flags = {"return_attention_mask": False, "return_token_type_ids": True}
    arrays = WORDS.encode_padded(TEXTS, vocab=VOCAB, **flags)
    assert list(arrays) == ["input_ids", "token_type_ids"]
    assert arrays["token_type_ids"].tolist() == [[0] * 3] * 3


def test_windows_tensors_and_saving(tmp_path):
    options = {"max_length": 2, "truncation": True, "stride": 1, "return_overflowing_tokens": True}
    arrays = WORDS.encode_padded(TEXTS, vocab=VOCAB, **options)
    assert arrays["input_ids"].tolist() == [[2, 0], [0, 3], [1, 1], [3, 1]]
    assert arrays["overflow_to_sample_mapping"].tolist() == [0, 0, 1, 2]
    save_arrays(arrays, tmp_path / "arrays")
    np.testing.assert_equal(load_arrays(tmp_path / "arrays"), arrays)
    torch = pytest.importorskip("torch")
    tensors = WORDS.encode_padded(TEXTS, vocab=VOCAB, return_tensors="pt", **options)
    assert (arrays["input_ids"].dtype, arrays["attention_mask"].dtype) == (np.int32, np.int8)
    for key, array in arrays.items():
        assert (tensors[key].dtype, tensors[key].tolist()) == (torch.long, array.tolist())


@pytest.mark.parametrize("is_compiled", [True, False])
def test_a_corpus_with_far_more_tokens_than_the_vocabulary(tokenizer, is_compiled, monkeypatch):
    texts, vocab = sentences(200), {"word1": 0, ",": 5, "[UNK]": 3}
    expected = [[vocab.get(token, 3) for token in row] for row in tokenizer.process_all(texts)]
    if not is_compiled:
        without_compiled_modules(monkeypatch)
        tokenizer = FastTokenizer(lambda text: text.replace(",", " ,").split())
    assert rows_of(tokenizer.encode(texts, vocab=vocab)) == expected
    with pytest.raises(FastTokError, match=r"',' has 5\.5"):
        tokenizer.encode_padded(texts, vocab={**vocab, ",": 5.5}, padding=False)


def test_edits_to_a_vocabulary_are_followed_and_reach_no_corpus():
    vocab = list(VOCAB)
    before = WORDS.encode(["a new"], vocab=vocab)
    WORDS.encode(["a"], vocab=vocab).itos[2] = "edited"
    assert WORDS.encode(["a new"], vocab=vocab).tokens(0) == ["a", "xxunk"]
    vocab[2] = "new"
    assert WORDS.encode(["a new"], vocab=vocab)[0].tolist() == [0, 2]
    assert before.itos == VOCAB


def test_the_cache_serves_any_vocabulary(tmp_path):
    tokenizer = FastTokenizer(cache_dir=tmp_path)
    for _ in range(2):
        assert tokenizer.encode(TEXTS, vocab=VOCAB).ids.tolist() == [2, 0, 3, 3]
        assert tokenizer.encode(TEXTS, vocab=["new", "xxunk"]).ids.tolist() == [1, 0, 1, 1]
        assert tokenizer.encode(TEXTS).tokens(0) == ["a", "new", "b"]
        assert tokenizer.encode_padded(TEXTS, vocab=VOCAB)["input_ids"][2].tolist() == [3, 1, 1]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_numbered_corpus_is_stored_with_its_vocabulary(tokenizer, tmp_path):
    vocab = defaultdict(int, {"looked up": 0, "xxunk": 0, "b": 4, "a": 2})
    corpus = tokenizer.encode(TEXTS, vocab=vocab)
    corpus.save(tmp_path / "corpus")
    for each in (
        corpus,
        TokenizedCorpus.load(tmp_path / "corpus"),
        pickle.loads(pickle.dumps(corpus)),
    ):
        assert each.itos == ["xxunk", "xxfake", "a", "xxfake", "b"]
        assert rows_of(each) == [[2, 0, 4], [], [4]]
        assert each.coverage().token_share == 3 / 4
        assert each.vocab(min_freq=1)[9:11] == ["b", "a"]
    assert "new" not in vocab
    with pytest.raises(FastTokError, match=r"vocab\[i\] for i in ids"):
        tokenizer.decode(corpus[0])


def test_a_corpus_remembers_its_version_of_fastai_without_its_rules(tmp_path):
    tokenizer = FastTokenizer(pre_rules=[], post_rules=[], fastai=2)
    expected = FastTokenizer(fastai=2).encode(["a b a b a"]).vocab()
    corpus = tokenizer.encode(["a b a b a"])
    corpus.save(tmp_path / "saved")
    encode_files(
        [write_table(tmp_path / "a.csv", ["a b a b a"])], tmp_path / "read", tokenizer=tokenizer
    )
    stored = [TokenizedCorpus.load(tmp_path / name) for name in ("saved", "read")]
    for each in (corpus, corpus[[0]], pickle.loads(pickle.dumps(corpus)), *stored):
        assert each.vocab() == expected


def test_a_stored_corpus_without_its_tokenizer_builds_the_same_vocabulary(tmp_path):
    tokenizer = splitter(fastai=2, protect=["<ent>"])
    corpus = tokenizer.encode(TEXTS)
    assert "<ent>" in corpus.vocab()
    corpus.save(tmp_path / "corpus")
    loaded = TokenizedCorpus.load(tmp_path / "corpus")
    assert loaded.recipe is None
    assert loaded.vocab() == corpus.vocab()
    with pytest.warns(FastTokWarning, match="lacks the protected"):
        tokenizer.encode(TEXTS, vocab=VOCAB)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocab": None}, "Pass vocab="),
        ({"vocab": []}, "vocab has no"),
        ({"vocab": ["xxpad", "a"]}, r"vocab=\[\*vocab, 'xxunk'\]"),
        ({"vocab": {"<OOV>": 1, "a": 2}}, r"no pad token.*\{\*\*vocab, 'xxpad': 0\}"),
        ({"vocab": {"a": 0, "b": 5}}, "no pad token.*'xxpad': 6"),
        ({"vocab": SimpleNamespace(key_to_index={"a": 0})}, r"\*\*vocab.key_to_index, 'xxpad': 1"),
        ({"vocab": {"a": np.zeros(3)}}, "word vectors"),
        ({"vocab": {"xxunk": 0, "xxpad": 1, "a": -1}}, "'a' has -1"),
        ({"vocab": {0: "xxunk"}}, "vocab"),
        ({"vocab": [b"xxunk"]}, "the bytes"),
        ({"vocab": set(VOCAB)}, "in id order"),
        ({"vocab": "vocab.txt"}, "in id order"),
        ({"pairs": TEXTS}, "pairs= works only"),
        ({"add_special_tokens": False}, "add_special_tokens= works only"),
        ({"return_offsets_mapping": True}, "return_offsets_mapping= works only"),
        ({"truncation": True}, "Pass max_length="),
        ({"padding": "max_length", "max_length": 2}, "Row 0 has 3 tokens"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(FastTokError, match=message):
        WORDS.encode_padded(TEXTS, **{"vocab": VOCAB, **options})


def test_encode_needs_no_pad_token_but_ids_that_can_be_listed():
    assert WORDS.encode(TEXTS, vocab={"<OOV>": 1, "a": 2}).ids.tolist() == [2, 1, 1, 1]
    with pytest.raises(FastTokError, match="from 0"):
        WORDS.encode(TEXTS, vocab={"xxunk": 0, "a": 2**30})
