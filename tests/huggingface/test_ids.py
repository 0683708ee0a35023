"""The ids are those of `tokenizers`, whichever way they are found."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pyarrow
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer
from fastai_fasttok.errors import InputError, RuleError
from tests import shared
from tests.huggingface import fuzzing
from tests.huggingface.fuzzing import stage
from tests.huggingface.reference import (
    ALBERT,
    BERT,
    GPT2,
    IS_V1,
    LIKE_LLAMA,
    LIKE_SMOL,
    ROBERTA,
    T5,
    UNCASED,
    XLMR,
    encode_columns,
    file_of,
    from_config,
    from_transformers,
    json_of,
    load,
    needs_transformers,
    ours,
    real,
    record_loads,
    rows_of,
    small,
    small_config,
)
from tests.insides import without_compiled_modules

MODELS = [BERT, UNCASED, GPT2, ROBERTA, XLMR, T5]
ALL_KINDS = [*MODELS, ALBERT, *LIKE_LLAMA]
SPECIALS = ["[CLS]", "[MASK]", "[mask]", "<|endoftext|>", "<s>", "</s>", "<mask>", "<unk>"]
WORDS = ["the", "Hello", "unbelievably", "1000000", "......", "<extra_id_7>", "hahaha", "x" * 101]
WORDS += ["``", "'''"]
awkward_texts = st.lists(
    st.one_of(
        st.sampled_from(fuzzing.WHITESPACE),
        st.sampled_from(fuzzing.ODD),
        st.sampled_from(SPECIALS + WORDS + fuzzing.CONTRACTIONS),
        st.characters(categories=["Mn", "Mc", "Zs", "Cf", "Cc"]),
        st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=8),
        st.text(st.characters(codec="utf-8"), max_size=3),
    ),
    max_size=20,
).map("".join)


def assert_same_ids(name, texts):
    expected = [real(name).encode(text).ids for text in texts]
    assert rows_of(ours(name).encode(texts)) == expected


def assert_same_ids_for(config, texts):
    """Returns the tokenizer's repr, which names its engine."""
    tokenizer, reference = from_config(config), load(json.dumps(config))
    assert rows_of(tokenizer.encode(texts)) == [reference.encode(text).ids for text in texts]
    return repr(tokenizer)


@pytest.mark.parametrize("name", ALL_KINDS)
def test_common_models_take_the_compiled_path(name):
    assert "new words: compiled" in repr(ours(name))


@pytest.mark.parametrize("name", ALL_KINDS)
def test_corpora(name):
    sizes = {"comments": 600, "posts": 40, "emotions": 600, "languages": 600}
    texts = [text for corpus, size in sizes.items() for text in shared.texts(corpus, size)]
    texts += [record["context"] for record in shared.records("questions", 40)]
    assert_same_ids(name, texts)


@pytest.mark.parametrize("name", ALL_KINDS)
@given(texts=st.lists(awkward_texts, max_size=3))
def test_awkward_texts(name, texts):
    assert_same_ids(name, texts)


@pytest.mark.parametrize("name", [GPT2, XLMR])
def test_wide_whitespace_at_every_position_in_a_block(name):
    texts = [f"{'a' * size}{space}  b" for size in range(58, 68) for space in "\x85\u1680\u3000é"]
    for text in texts:  # alone, so that the text starts a block
        assert_same_ids(name, [text])


@pytest.mark.parametrize("name", ALL_KINDS)
def test_every_ascii_character_beside_whitespace(name):
    assert_same_ids(name, [f"{c}a{c} {c}{c}\n{c}1 {c}" for c in map(chr, range(128))])


@pytest.mark.parametrize("name", [XLMR, T5, ALBERT])
def test_marks_that_start_a_grapheme(name):
    """SentencePiece's map drops the rest of a short grapheme whose start it replaces."""
    marks = "\u0300\u0301\u0344\u05b7\u093f\u0e33\u0fa2\u102b\u200c\u200d"
    befores = ["", "a", "a ", "\n", "\x01", "\x85", "\xad", "\u200b", "\u2028", "\u1000", "\u0600"]
    assert_same_ids(name, list(map("".join, product(befores, marks, marks, ["", "b", "\u0301"]))))


@pytest.mark.parametrize("seed", range(4))
def test_random_tokenizers(seed):
    rng = random.Random(seed)
    for _ in range(120):
        fuzzing.check_one(rng)


@pytest.mark.parametrize("name", [BERT, GPT2, T5, ALBERT, *LIKE_LLAMA])
def test_a_live_tokenizer_takes_the_compiled_path(name):
    """tokenizers 1.x saves its stages in another form than it reads."""
    tokenizer = FastTokenizer(tokenizers.Tokenizer.from_str(json_of(name)))
    text = "Ties.......  1000000 and naïve\n\nwords"
    assert "new words: compiled" in repr(tokenizer)
    assert rows_of(tokenizer.encode([text])) == [real(name).encode(text).ids]


def added(content, **flags):
    tokens = small_config()["added_tokens"]
    return [*tokens, tokens[0] | {"id": 11, "content": content, **flags}]


METASPACE = stage("Metaspace", replacement="▁", prepend_scheme="always", split=True)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"pre_tokenizer": None}, "doesn't split"),
        ({"pre_tokenizer": stage("Punctuation", behavior="Isolated")}, "may join words"),
        ({"normalizer": stage("Replace", pattern={"String": "n d"}, content="nd")}, "Replace"),
        ({"normalizer": stage("Prepend", prepend="un")}, "Prepend"),
        ({"added_tokens": added("do it")}, "'do it'"),
        ({"added_tokens": added("it", rstrip=True), "pre_tokenizer": METASPACE}, "'it'"),
    ],
)
def test_words_that_depend_on_neighbours_go_to_the_batch_encoder(changes, reason):
    shown = assert_same_ids_for(small_config(**changes), ["un do it !", "undo", ""] * 20)
    assert "Hugging Face batches" in shown
    assert reason in shown


@pytest.mark.parametrize(
    "changes",
    [
        {"added_tokens": added("do!it")},
        {"added_tokens": added("it", single_word=True)},
        {"added_tokens": added("DO!", normalized=True)},
        {"normalizer": stage("NFD")},
        {"normalizer": stage("NFC")},
        {"normalizer": stage("Replace", pattern={"String": "o!"}, content="o")},
    ],
)
def test_cuts_at_punctuation_change_no_id(changes):
    rows = ["do!it", "undo! do_it", "un!do[SEP]do", "do=\u0338 !un"]
    assert "Hugging Face words" in assert_same_ids_for(small_config(**changes), rows)


@pytest.mark.parametrize("name", LIKE_LLAMA)
@pytest.mark.parametrize(
    ("merge", "token", "engine"),
    [
        ([">", "▁"], None, "words"),  # Gemma's ">▁</" starts so
        ([";", "\r"], None, "words"),  # as in Llama 2
        (["▁of", "▁the"], None, "batches"),
        (["<0x0A>", "▁"], None, "batches"),
        (None, {"content": "\n\n"}, "words"),  # as in Gemma
        (None, {"content": "<end>", "rstrip": True}, "words"),  # as in Phi-3
        (None, {"content": "<end>", "normalized": True}, "words"),
        (None, {"content": "the"}, "words"),
        (None, {"content": "of the"}, "batches"),
    ],
)
def test_a_text_that_is_not_split_is_cut_only_where_no_token_spans(name, merge, token, engine):
    config = json.loads(json_of(name))
    vocab = config["model"]["vocab"]
    if merge:
        config["model"]["merges"].insert(0, merge)
        for piece in (*merge, "".join(merge)):
            vocab.setdefault(piece, len(vocab))
    else:
        number = vocab.get(token["content"], len(vocab))
        config["added_tokens"].append(config["added_tokens"][0] | {"id": number, **token})
    parts = ["", " ", "one", " of the", "of the,", "> ", "▁", "  ", "\n\n", ";\r", "<end>", "</s>"]
    rows = list(map("".join, product(parts, repeat=3)))
    assert f"Hugging Face {engine}" in assert_same_ids_for(config, rows)


@needs_transformers
@pytest.mark.parametrize("kind", ["Llama", "Gemma", "Albert"])
@pytest.mark.parametrize("splits", [False, True])
def test_transformers_own_classes_take_the_compiled_path(kind, splits):
    import transformers

    if kind == "Albert":
        reference = from_transformers(ALBERT, split_special_tokens=splits)
    else:
        model = json.loads(json_of(LIKE_LLAMA[0]))["model"]
        make = getattr(transformers, f"{kind}Tokenizer")
        merges = list(map(tuple, model["merges"]))
        reference = make(vocab=model["vocab"], merges=merges, split_special_tokens=splits)
    texts = [*shared.texts("comments", 200), " a</s>b <eos> ``c''  d\n", "[MASK] 😀", ""]
    tokenizer = FastTokenizer(reference)
    assert "new words: compiled" in repr(tokenizer)
    assert rows_of(tokenizer.encode(texts)) == reference(texts)["input_ids"]
    for options in ({"max_length": 9}, {"return_offsets_mapping": True}):
        arrays = tokenizer.encode_padded(texts, padding=False, **options)
        for key, rows in reference(texts, **options).items():
            assert rows_of(arrays[key]) == [np.array(row).tolist() for row in rows]


@pytest.mark.parametrize("name", [BERT, GPT2, ROBERTA, LIKE_SMOL, LIKE_LLAMA[0]])
def test_every_ascii_character_beside_letters_digits_and_punctuation(name):
    characters = list(map(chr, range(128)))
    rows = [f"{a}{b}s{a}{b} {a}{b}1'{a}{b}" for a in characters for b in "aZ0'.<_ "]
    # Long rows put each pair at the end of the 64 bytes that are scanned together.
    assert_same_ids(name, rows + ["x" * count + ".a'll,1" for count in range(56, 66)])


def test_spaces_that_one_added_token_swallows_and_another_contains():
    config = small_config() | {"added_tokens": added("  ", lstrip=True, normalized=True)}
    config["added_tokens"].append(added("1", id=12, rstrip=True, normalized=False)[-1])
    reference = tokenizers.Tokenizer.from_str(json.dumps(config | {"normalizer": None}))
    texts = ["1  ", "do 1   it"]
    assert rows_of(FastTokenizer(reference).encode(texts)) == [
        fuzzing.load(reference.to_str()).encode(text).ids for text in texts
    ]


@pytest.mark.skipif(IS_V1, reason="tokenizers 1.x has no BPE dropout")
def test_dropout_is_not_cached():
    model = stage("BPE", vocab={"a": 0, "aa": 1}, merges=["a a"], dropout=0.5)
    tokenizer = FastTokenizer(small(model=model, added_tokens=[], post_processor=None))
    assert set(map(tuple, tokenizer.process_all(["aa"] * 200))) == {("aa",), ("a", "a")}
    with pytest.raises(InputError, match="dropout"):
        tokenizer.encode_padded(["aa"], return_offsets_mapping=True)


@pytest.mark.parametrize("name", [T5, ALBERT])
def test_characters_that_sentencepiece_replaces(name):
    assert_same_ids(name, [f"a{chr(code)}b" for code in [*range(0x300), *range(0x2000, 0x2100)]])


def test_tokens_that_fill_a_node_of_the_trie_and_a_very_long_one():
    letters = [*map(chr, range(0x1200, 0x1249)), *map(chr, range(97, 123))]
    tokens = ["[UNK]", *map("".join, product(letters, repeat=2)), "a" * 1000]
    model = small_config()["model"] | {"vocab": {token: i for i, token in enumerate(tokens)}}
    model["max_input_chars_per_word"] = 1000
    config = small_config(model=model, added_tokens=[], post_processor=None)
    assert "compiled WordPiece" in assert_same_ids_for(config, tokens)


@pytest.mark.parametrize(("last_id", "header"), [(2, ["#version: 0.2"]), (1 << 21, [])])
def test_merges_that_the_compiled_model_cannot_take(last_id, header):
    model = stage("BPE", vocab={"a": 0, "Ġ": 1, "aa": last_id}, merges=[*header, "a a"])
    level = stage("ByteLevel", add_prefix_space=False, trim_offsets=True)
    config = small_config(model=model, pre_tokenizer=level, normalizer=None, added_tokens=[])
    tokenizer = from_config(config | {"post_processor": None})
    assert tokenizer.encode(["aa a"]).ids.tolist() == [last_id, 1, 0]


@pytest.mark.parametrize("count", range(200, 4000, 190))
def test_any_merges_fit_the_compiled_model(count):
    """The first merges id 0 with itself, as "!" does in GPT-2."""
    merges = list(product(fuzzing.BYTE_ALPHABET, repeat=2))[:count]
    tokens = [*fuzzing.BYTE_ALPHABET, *map("".join, merges)]
    model = stage("BPE", vocab={token: i for i, token in enumerate(tokens)}, merges=merges)
    level = stage("ByteLevel", add_prefix_space=False, trim_offsets=True)
    config = small_config(model=model, pre_tokenizer=level, normalizer=None, added_tokens=[])
    shown = assert_same_ids_for(config | {"post_processor": None}, tokens[256:])
    assert "compiled ByteLevelBPE" in shown


def test_without_the_compiled_modules(monkeypatch):
    without_compiled_modules(monkeypatch)
    tokenizer = FastTokenizer(small())
    assert "Hugging Face batches" in repr(tokenizer)
    assert tokenizer.process_all(["Undo it"]) == [["[CLS]", "un", "##do", "it", "[SEP]"]]


def test_process_all_gives_the_models_tokens():
    text = "Unbelievable naïveté <mask> 😀"
    expected = [real(ROBERTA).id_to_token(i) for i in real(ROBERTA).encode(text).ids]
    assert ours(ROBERTA).process_all([text]) == [expected]


@pytest.mark.parametrize("name", [BERT, GPT2, T5, LIKE_LLAMA[0]])
def test_lone_surrogates_are_replacement_characters(name):
    expected = real(name).encode("a\ufffd b \ufffd").ids
    assert rows_of(ours(name).encode(["a\ud800 b \udfff"])) == [expected]


def test_no_rows_and_arrow_rows():
    assert len(ours(BERT).encode([])) == 0
    texts = ["skipped", "naïve one", "", "two"]
    assert (
        rows_of(ours(BERT).encode(pyarrow.array(texts)[1:]))
        == rows_of(ours(BERT).encode(texts))[1:]
    )


def test_threads_share_a_tokenizer():
    rng = random.Random(0)
    texts = [fuzzing.random_text(rng) for _ in range(1500)]
    tokenizer = FastTokenizer.from_hf(file_of(GPT2), n_cpus=2)
    expected = [real(GPT2).encode(text).ids for text in texts]
    with ThreadPoolExecutor(3) as pool:
        assert all(
            rows_of(corpus) == expected for corpus in pool.map(tokenizer.encode, [texts] * 3)
        )


def test_two_columns_are_a_pair_and_get_no_markers():
    tokenizer = FastTokenizer.from_hf(small(), max_length=7)
    corpus = encode_columns(tokenizer, ["undo it", "do do do do"], ["!", "it it it"])
    assert [" ".join(row) for row in corpus.to_lists()] == [
        "[CLS] un ##do it [SEP] ! [SEP]",
        "[CLS] do do [SEP] it it [SEP]",
    ]


def test_three_columns_are_refused():
    with pytest.raises(InputError, match="one text column or a pair, not 3"):
        encode_columns(FastTokenizer(small()), ["a"], ["b"], ["c"])


def test_pre_rules_run_first_and_report_their_row():
    tokenizer = FastTokenizer.from_hf(small(), pre_rules=[lambda text: text[::-1] + text[0][:0]])
    assert tokenizer.process_all(["ti od"]) == [["[CLS]", "do", "it", "[SEP]"]]
    assert tokenizer.encode_padded(["ti"], ["od"])["input_ids"].tolist() == [[1, 8, 2, 7, 2]]
    with pytest.raises(RuleError, match="row 1"):
        tokenizer.encode(["a", ""])


@pytest.mark.parametrize("pre_tokenizer", [stage("WhitespaceSplit"), None])
def test_a_text_that_tokenizers_refuses_is_named(pre_tokenizer):
    model = stage("Unigram", vocab=[["a", -1.0]], unk_id=None)
    config = {"model": model, "pre_tokenizer": pre_tokenizer, "version": "1.0", "added_tokens": []}
    with pytest.raises(InputError, match=r"can't encode row 20000 .*unknown token"):
        from_config(config).encode(["a"] * 20_000 + ["b"])


@pytest.mark.parametrize("name", [BERT, GPT2, XLMR, LIKE_SMOL, LIKE_LLAMA[0]])
def test_other_scripts_need_no_call_of_tokenizers(name, monkeypatch):
    texts = [
        "Привет, мир! Это тест.",
        "यह एक परीक्षण है।",
        "这是一个测试。我们说中文，",
        "Çà et là 12",
        "પિતા હતો." + "\u0ae4 a\u0378 1\u0378!" * (name != XLMR),
    ]
    tokenizer = FastTokenizer.from_hf(file_of(name))
    loads = record_loads(monkeypatch)
    assert rows_of(tokenizer.encode(texts)) == [real(name).encode(text).ids for text in texts]
    # Tokenizers without added tokens are the tiny ones that are asked about a character.
    assert not any(json.loads(text)["added_tokens"] for text in loads)
