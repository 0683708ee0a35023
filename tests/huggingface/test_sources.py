"""What `from_hf` accepts and refuses, and what it keeps of it."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers

from fastai_fasttok import FastTokenizer
from fastai_fasttok.errors import FormatError, InputError, InputTypeError
from tests.huggingface.reference import (
    BERT,
    GPT2,
    IS_V1,
    ROBERTA,
    T5,
    XLMR,
    from_transformers,
    needs_transformers,
    ours,
    real,
    small,
    small_config,
)
from tests.insides import from_recipe
from tests.shared import ROOT

STORED = Path(__file__).parent / "stored"
TOKENS = [["[CLS]", "un", "##do", "it", "[SEP]"]]


def write_folder(folder, **files):
    for name, content in {"tokenizer": small_config(), **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def run_python(program, **environment):
    command = [sys.executable, "-c", program]
    environment = {**os.environ, **environment}
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600, check=True
    )


def test_every_kind_of_source(tmp_path):
    file = write_folder(tmp_path) / "tokenizer.json"
    sources = [tmp_path, str(tmp_path), file, str(file), small()]
    for source in sources + ([small().compile()] if IS_V1 else []):
        assert FastTokenizer.from_hf(source).process_all(["Undo it"]) == TOKENS
    assert FastTokenizer(small()).process_all(["Undo it"]) == TOKENS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor(tmp_path, encoding):
    file = tmp_path / "mine.json"
    file.write_text(json.dumps(small_config(), indent=1), encoding, newline="\r\n")
    assert FastTokenizer.from_hf(file).process_all(["Undo it"]) == TOKENS


def test_a_files_own_lengths_are_ignored_and_the_object_is_untouched():
    padding = {"strategy": {"Fixed": 9}, "direction": "Left", "pad_to_multiple_of": None}
    source = small(
        padding=padding | {"pad_id": 9, "pad_type_id": 0, "pad_token": "!"},
        truncation={"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
    )
    before = source.to_str()
    tokenizer = FastTokenizer(source)
    assert tokenizer.process_all(["Undo it"]) == TOKENS
    assert tokenizer.encode_padded(["it", ""])["input_ids"].tolist() == [[1, 8, 2], [9, 1, 2]]
    assert source.to_str() == before
    source.add_tokens(["undo"])
    assert tokenizer.process_all(["undo it"]) == TOKENS
    assert FastTokenizer(source).process_all(["undo"]) == [["[CLS]", "undo", "[SEP]"]]


def test_settings_beside_the_file(tmp_path):
    config = {"pad_token": {"content": "[UNK]"}, "truncation_side": "left", "model_max_length": 3}
    write_folder(tmp_path, tokenizer_config=config, config={"model_type": "xlnet"})
    tokenizer = FastTokenizer.from_hf(tmp_path / "tokenizer.json")
    arrays = tokenizer.encode_padded(["do it", ""], truncation=True)
    assert arrays["input_ids"].tolist() == [[1, 8, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    ("name", "pad", "unk"),
    [(BERT, 0, 100), (GPT2, 50256, 50256), (ROBERTA, 1, 3), (XLMR, 1, 3), (T5, 0, 2)],
)
def test_vocabularies(name, pad, unk):
    tokenizer = ours(name)
    assert (tokenizer.pad_token_id, tokenizer.unk_token_id) == (pad, unk)
    assert tokenizer.encode_padded(["a b c", "a"])["input_ids"][1, -1] == pad
    itos = tokenizer.encode([]).itos
    assert {token: i for i, token in enumerate(itos)} == real(name).get_vocab()


def test_ids_that_no_token_has_keep_their_place():
    model = small_config()["model"]
    model["vocab"]["far"] = 13
    corpus = FastTokenizer(small(model=model)).encode(["far"])
    assert corpus[0].tolist() == [1, 13, 2]
    assert corpus.itos[10:] == ["e", "<unused id 11>", "<unused id 12>", "far"]


@pytest.mark.parametrize(
    ("name", "shown"), [(BERT, "[CLS] {} [SEP]"), (GPT2, "{}"), (T5, "{}</s>")]
)
def test_decoded_text_is_readable(name, shown):
    text = "Unbelievable café tokenizers"
    assert ours(name).decode(ours(name).encode([text])[0]) == shown.format(text)


def test_a_tokenizer_without_a_decoder_is_readable_too():
    assert FastTokenizer(small()).decode([4, 5, 6, 8]) == "undone it"


def test_a_pickle_names_no_file(tmp_path):
    pickled = pickle.dumps(FastTokenizer.from_hf(write_folder(tmp_path), max_length=4))
    (tmp_path / "tokenizer.json").unlink()
    assert tmp_path.name.encode() not in pickled
    assert pickle.loads(pickled).process_all(["undo it"]) == [["[CLS]", "un", "##do", "[SEP]"]]


@pytest.mark.parametrize("version", [1, 2])
def test_every_stored_format_still_loads(version):
    state = json.loads((STORED / f"recipe-{version}.json").read_text())
    tokenizer = from_recipe(state)
    assert tokenizer.encode_padded(["Undo it", "!"])["input_ids"].tolist() == [
        [1, 4, 5, 2],
        [3, 1, 9, 2],
    ]
    state["settings"]["version"] = 3
    with pytest.raises(FormatError, match="Upgrade"):
        from_recipe(state)


@needs_transformers
def test_a_transformers_objects_last_call_leaves_no_trace():
    source = from_transformers(BERT, truncation_side="right")
    before = pickle.dumps(FastTokenizer(source))
    source(["a b c"], padding="max_length", truncation=True, max_length=4)
    assert pickle.dumps(FastTokenizer(source)) == before
    assert source.backend_tokenizer.truncation["max_length"] == 4


@needs_transformers
def test_a_slow_tokenizer_is_refused():
    from transformers import ByT5Tokenizer

    with pytest.raises(InputTypeError, match="ByT5Tokenizer is a slow tokenizer"):
        FastTokenizer(ByT5Tokenizer())


@pytest.mark.skipif(IS_V1, reason="tokenizers 1.x has no stages written in Python")
def test_a_stage_written_in_python_is_refused():
    source = small()
    source.normalizer = tokenizers.normalizers.Normalizer.custom(object())
    with pytest.raises(InputError, match="written in Python"):
        FastTokenizer(source)


@pytest.mark.skipif(IS_V1, reason="tokenizers 1.x reads its own files")
def test_a_file_from_a_newer_tokenizers_says_so(tmp_path):
    with pytest.raises(InputError, match=r"saved by tokenizers 1\.x"):
        FastTokenizer.from_hf(write_folder(tmp_path, tokenizer=small_config(version="2.0")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b"[]", "not laid out as a tokenizer.json"),
        (b'{"do_lower_case": true}', 'no "model" section'),
        (b"\x0a\x0e\xff\xfe spiece", "Can't read"),
    ],
)
def test_a_file_that_is_no_tokenizer(tmp_path, content, message):
    (tmp_path / "other.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"other\.json.*{message}|{message}.*other\.json"):
        FastTokenizer.from_hf(tmp_path / "other.json")


def test_sources_that_are_not_there(tmp_path):
    for source, message in [
        (tmp_path, "has no tokenizer.json"),
        (tmp_path / "absent", "no file or folder"),
        ("absent/tokenizer.json", "no file or folder"),
        ("./models/absent", "not a file, a folder or a well-formed hub name"),
        ("google-bert/bert-base-casd", "no such model"),
    ]:
        with pytest.raises(InputError, match=message):
            FastTokenizer.from_hf(source)
    with pytest.raises(InputTypeError, match="but got int"):
        FastTokenizer.from_hf(3)


@pytest.mark.parametrize("max_length", [0, 2, "256", True])
def test_a_bad_max_length(max_length):
    with pytest.raises((InputError, InputTypeError), match="max_length"):
        FastTokenizer.from_hf(small(), max_length)


FORKING = """
import ctypes, os, signal, sys
from fastai_fasttok import FastTokenizer

getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
before = dict(os.environ), getenv(b"TOKENIZERS_PARALLELISM")
tokenizer = FastTokenizer.from_hf({folder!r}, n_cpus=1)
def check(word):
    assert len(tokenizer.encode([f"{{word}}{{i}}" for i in range(500)])) == 500
    assert (dict(os.environ), getenv(b"TOKENIZERS_PARALLELISM")) == before
check("é")
if os.fork() == 0:
    signal.alarm(20)
    check("ü")
    os._exit(0)
print(os.wait()[1], {{"transformers", "torch"}} & set(sys.modules))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("environment", [{}, {"TOKENIZERS_PARALLELISM": "true"}])
def test_a_fork_neither_warns_nor_hangs(tmp_path, environment):
    program = FORKING.format(folder=str(write_folder(tmp_path)))
    result = run_python(program, PYTHONWARNINGS="ignore::DeprecationWarning", **environment)
    assert (result.stdout, result.stderr) == ("0 set()\n", "")
