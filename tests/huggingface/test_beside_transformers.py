"""What transformers' own tools need: unpadded rows, either padding side, and decoded batches."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning
from tests.huggingface.reference import (
    BERT,
    GPT2,
    ROBERTA,
    T5,
    from_transformers,
    needs_transformers,
    ours,
    small,
)
from tests.huggingface.test_padded import PAIRS, TEXTS
from tests.storage.helpers import output_of, start_python

LAYOUTS = [
    {"padding": False},
    {"padding": "do_not_pad", "padding_side": "left"},
    *({"padding": True, "padding_side": side} for side in ("left", "right")),
    {"padding": "max_length", "max_length": 96, "padding_side": "left"},
    {"padding": True, "pad_to_multiple_of": 8, "padding_side": "left"},
]
CUTS = [
    {},
    {"max_length": 24, "truncation": True},
    {"max_length": 40, "truncation": "only_first"},
    {"max_length": 24, "truncation": True, "stride": 2, "return_overflowing_tokens": True},
]
EXTRAS = [
    {},
    {"add_special_tokens": False, "return_offsets_mapping": True},
    {"return_special_tokens_mask": True, "return_offsets_mapping": True},
    {"is_split_into_words": True},
]


def as_lists(rows):
    return [np.asarray(row).tolist() for row in rows]


@needs_transformers
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (BERT, {}),
        (ROBERTA, {"add_prefix_space": True, "truncation_side": "left"}),
        (GPT2, {"pad_token": "<|endoftext|>", "padding_side": "left"}),
    ],
)
def test_every_combination_of_options(name, settings):
    reference = from_transformers(name, **settings)
    tokenizer = FastTokenizer(reference)
    for columns, *parts in itertools.product([[TEXTS], [TEXTS, PAIRS]], LAYOUTS, CUTS, EXTRAS):
        options = parts[0] | parts[1] | parts[2]
        if options.get("is_split_into_words"):
            columns = [[text.split() for text in column] for column in columns]
        expected = reference(*columns, **options)
        arrays = tokenizer.encode_padded(
            *columns, return_word_ids=True, return_sequence_ids=True, **options
        )
        for key in ("word_ids", "sequence_ids"):
            rows = map(getattr(expected, key), range(len(expected["input_ids"])))
            expected[key] = [[-1 if number is None else number for number in row] for row in rows]
        assert set(arrays) == set(expected)
        for key, rows in arrays.items():
            assert as_lists(rows) == as_lists(expected[key]), (key, options)


@needs_transformers
def test_unpadded_rows_suit_datasets_and_collators():
    import transformers

    datasets = pytest.importorskip("datasets")
    reference, tokenizer = from_transformers(BERT), ours(BERT)
    options = {"padding": False, "return_offsets_mapping": True}
    table = datasets.Dataset.from_dict({"text": TEXTS})
    # The last batch has one row, which makes a 2-D array.
    mapped, expected = (
        table.map(call, input_columns="text", fn_kwargs=options, batched=True, batch_size=3)
        for call in (tokenizer.encode_padded, reference)
    )
    assert mapped.features == expected.features
    assert mapped[:] == expected[:]

    collate = transformers.DataCollatorWithPadding(reference)
    arrays, padded = tokenizer.encode_padded(TEXTS, padding=False), collate(reference(TEXTS))
    by_row = [{key: rows[row] for key, rows in arrays.items()} for row in range(len(TEXTS))]
    for features in (by_row, dict(arrays)):
        batch = collate(features)
        assert all(batch[key].equal(tensor) for key, tensor in padded.items())


FINGERPRINTS = """
import sys
from datasets import Dataset
from fastai_fasttok import FastTokenizer

def fingerprint(make, **options):
    global tokenizer
    tokenizer = make()
    vocab = {} if tokenizer.pad_token_id is not None else {"vocab": ["xxunk", "do"]}
    if sys.argv[2] == "used":
        tokenizer.encode(["Some other words"])
    table = Dataset.from_dict({"text": ["do it", "Undo", "it !", ""]})
    encode = lambda rows: tokenizer.encode_padded(rows["text"], padding=False, **vocab)
    if options and sys.platform == "win32":  # where datasets' workers don't get the globals
        encode = lambda rows, own=tokenizer: own.encode_padded(rows["text"], padding=False)
    mapped = table.map(encode, batched=True, **options)
    print(mapped._fingerprint, mapped[:]["input_ids"])

path = sys.argv[1]
fingerprint(lambda: FastTokenizer.from_hf(path))
fingerprint(lambda: FastTokenizer.from_hf(path), num_proc=2)
fingerprint(lambda: FastTokenizer.from_hf(path, max_length=3))
fingerprint(lambda: FastTokenizer.from_hf(path, pre_rules=[lambda text: text + "!"]))
fingerprint(lambda: FastTokenizer.from_hf(path, pre_rules=[lambda text: text + "e"]))
fingerprint(lambda: FastTokenizer())
fingerprint(lambda: FastTokenizer(protect={"do it", "<a>", "<b>", "<c>"}))
"""


@needs_transformers
def test_the_fingerprint_of_datasets_map_follows_the_settings_alone(tmp_path):
    pytest.importorskip("datasets")
    small().save(str(file := tmp_path / "tokenizer.json"))
    runs = [
        start_python("-c", FINGERPRINTS, file, state, PYTHONHASHSEED=seed)
        for state, seed in [("new", "1"), ("used", "2")]
    ]
    first, second = ([line.split(" ", 1) for line in output_of(run).splitlines()] for run in runs)
    assert first == second
    assert first[0][1] == first[1][1] == "[[1, 7, 8, 2], [1, 4, 5, 2], [1, 8, 9, 2], [1, 2]]"
    assert len({fingerprint for fingerprint, _ in first[1:]}) == len(first) - 1


def test_unpadded_rows_of_one_length_are_still_one_array():
    tokenizer = FastTokenizer(small())
    assert tokenizer.encode_padded(["do", "it"], padding=False)["input_ids"].shape == (2, 3)
    rows = tokenizer.encode_padded(["do", ""], padding=False)["input_ids"]
    assert rows.tolist() == as_lists(pickle.loads(pickle.dumps(rows))) == [[1, 7, 2], [1, 2]]
    assert b"fasttok" not in pickle.dumps(rows)


def test_a_long_unpadded_row_warns():
    with pytest.warns(FastTokWarning, match="602 ids"):
        ours(BERT).encode_padded(["a", "a " * 600], padding=False)


@needs_transformers
@pytest.mark.parametrize("name", [BERT, T5])
@pytest.mark.parametrize("skip", [False, True])
def test_a_batch_is_decoded_to_a_list(name, skip):
    tokenizer, reference = ours(name), from_transformers(name)
    padded = tokenizer.encode_padded(TEXTS, return_tensors="pt")["input_ids"]
    unpadded = tokenizer.encode_padded(TEXTS, padding=False)["input_ids"]
    corpus = tokenizer.encode(TEXTS)
    for batch in (
        padded,
        padded.numpy(),
        padded.tolist(),
        list(padded),
        padded[:1],
        unpadded,
        corpus,
    ):
        expected = reference.batch_decode(as_lists(batch), skip_special_tokens=skip)
        assert tokenizer.decode(batch, skip) == expected
    assert tokenizer.decode(pd.DataFrame(padded.numpy())) == tokenizer.decode(padded)
    assert tokenizer.decode(padded[:0]) == []
    assert tokenizer.decode(padded[:, :0]) == [""] * len(TEXTS)


def test_a_bad_batch_names_its_row():
    with pytest.raises(FastTokError, match=r"Row 1 .*Item 0 is -100"):
        FastTokenizer(small()).decode([[1], [-100]])
    with pytest.raises(FastTokError, match="2-D batch"):
        FastTokenizer(small()).decode(np.ones((1, 1, 1), int))


def test_calling_it_as_transformers_tokenizer_names_encode_padded():
    tokenizer = FastTokenizer(small())
    for call, remedy in [
        (lambda: tokenizer(["do"], truncation=True), r"\(texts, truncation=\.\.\.\)"),
        (lambda: tokenizer(["do"], ["it"]), r"\(texts, pairs\)"),
        (lambda: tokenizer(text=["do"], text_pair=["it"]), r"\(texts, pairs\)"),
        (lambda: tokenizer(["do"])["input_ids"], r"\(texts\)"),
        (lambda: tokenizer("do"), r"\(\[text\]\)"),
    ]:
        with pytest.raises(TypeError, match="encode_padded" + remedy):
            call()
    assert list(tokenizer(items=["do"])) == [["[CLS]", "do", "[SEP]"]]


def test_a_model_takes_only_its_own_vocabulary():
    tokenizer = FastTokenizer(small())
    corpus = tokenizer.encode(["do it"])
    for own in (corpus.itos, {token: i for i, token in enumerate(corpus.itos)}):
        assert tokenizer.encode(["do it"], vocab=own).ids.tolist() == corpus.ids.tolist()
    with pytest.raises(FastTokError, match="Leave vocab= out"):
        tokenizer.encode(["do it"], vocab=corpus.itos[::-1])
    with pytest.raises(FastTokError, match=r"corpus\.itos"):
        corpus.vocab()
