"""CuBERT's ids as a model's inputs, against `tokenizers` laying out the same subwords."""

import json
import pickle
from pathlib import Path

import pytest

from fastai_fasttok import FastTokenizer, FastTokWarning
from fastai_fasttok.errors import FormatError, InputError
from tests.insides import encode_columns, from_recipe

NEWLINE = r"\u\u\uNEWLINE\u\u\u_"
ENTRIES = ["<pad>_", "<EOS>_", "[CLS]_", "[SEP]_", NEWLINE, "a_", *map(chr, range(32, 127))]
SOURCES = ["a", "", "def getValue(a):\n  return a + 1", "a\na"]
PAIRS = ["a = '[SEP]'", "a", "", "import this"]


@pytest.fixture
def vocab(tmp_path):
    (tmp_path / "vocab.txt").write_text("".join(f"'{entry}'\n" for entry in ENTRIES))
    return tmp_path / "vocab.txt"


def as_bert_lays_out(vocab, columns, max_length):
    tokenizers = pytest.importorskip("tokenizers")
    plain = FastTokenizer.from_cubert(vocab)
    numbers = {str(number): number for number in range(len(ENTRIES))}
    reference = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "1"))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    reference.post_processor = tokenizers.processors.BertProcessing(("3", 3), ("2", 2))
    reference.enable_truncation(max_length)
    reference.enable_padding(pad_id=0)
    as_text = [[" ".join(map(str, row)) for row in plain.encode(column)] for column in columns]
    rows = reference.encode_batch(
        as_text[0] if len(columns) == 1 else [*zip(*as_text, strict=True)]
    )
    fields = {"input_ids": "ids", "token_type_ids": "type_ids", "attention_mask": "attention_mask"}
    return {key: [getattr(row, field) for row in rows] for key, field in fields.items()}


@pytest.mark.parametrize("columns", [[SOURCES], [SOURCES, PAIRS]], ids=["single", "pairs"])
def test_every_route_gives_berts_inputs(vocab, columns):
    expected = as_bert_lays_out(vocab, columns, 12)
    tokenizer = pickle.loads(pickle.dumps(FastTokenizer.from_cubert(vocab, max_length=12)))
    assert "max_length: 12" in repr(tokenizer)
    for arrays in (
        tokenizer.encode_padded(*columns),
        FastTokenizer.from_cubert(vocab).encode_padded(*columns, max_length=12, truncation=True),
    ):
        assert {key: array.tolist() for key, array in arrays.items()} == expected
    rows = [row.tolist() for row in encode_columns(tokenizer, columns)]
    assert rows == [[number for number in row if number] for row in expected["input_ids"]]


def test_without_max_length_rows_get_no_special_tokens(vocab):
    tokenizer = FastTokenizer.from_cubert(vocab)
    assert encode_columns(tokenizer, [["a"]] * 3)[0].tolist() == [5, 4] * 3


def test_special_ids_and_decoding(vocab):
    tokenizer = FastTokenizer.from_cubert(vocab, max_length=99)
    assert (tokenizer.pad_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id) == (0, 2, 3)
    row = tokenizer.encode_padded(["x = a", SOURCES[2]])["input_ids"][0]
    assert tokenizer.decode(row, skip_special_tokens=True) == "x = a"


def test_code_that_cannot_be_lexed_is_still_named(vocab):
    tokenizer = FastTokenizer.from_cubert(vocab, max_length=12)
    with pytest.warns(FastTokWarning, match="can't be lexed.*row 1"):
        tokenizer.encode_padded(["a", "a"], ["a", "f("])
    with pytest.warns(FastTokWarning, match="1 row.*can't be lexed.*row 1"):
        encode_columns(tokenizer, [["a", "f("], ["a", "f("]])


def test_what_is_refused(vocab):
    with pytest.raises(InputError, match="vocab="):
        FastTokenizer.from_cubert(max_length=12)
    with pytest.raises(InputError, match="with a vocabulary"):
        FastTokenizer.from_cubert().encode_padded(["a"])
    with pytest.raises(InputError, match="no room"):
        FastTokenizer.from_cubert(vocab, max_length=2)
    with pytest.raises(InputError, match="can't tell where its tokens are"):
        FastTokenizer.from_cubert(vocab).encode_padded(["a"], return_offsets_mapping=True)
    vocab.with_name("config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match=r"from_cubert\(.*vocab\.txt"):
        FastTokenizer.from_hf(vocab.parent)
    vocab.write_text(vocab.read_text().replace("[SEP]", "other"))
    with pytest.raises(InputError, match=r"lacks \[CLS\]_ or \[SEP\]_"):
        FastTokenizer.from_cubert(vocab, max_length=12)


def test_a_stored_recipe_of_version_2():
    state = json.loads((Path(__file__).parent / "stored" / "recipe-2.json").read_text())
    assert from_recipe(state).encode(["a\na"])[0].tolist() == [2, 5, 4, 5, 3]
    state["settings"]["version"] = 3
    with pytest.raises(FormatError, match="Upgrade"):
        from_recipe(state)
