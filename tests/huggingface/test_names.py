"""Hub names and folders: transformers' ids where it is installed, and no silent change without."""

import hashlib
import http.server
import json
import pickle
import shutil
import socket
import tempfile
import threading
import time

import pytest
import tokenizers
from huggingface_hub import constants, hf_hub_download

from fastai_fasttok import FastTokenizer
from fastai_fasttok.errors import InputError
from tests.huggingface.reference import (
    BERT,
    GPT2,
    HAS_TRANSFORMERS_5,
    IS_V1,
    T5,
    XLMR,
    file_of,
    from_transformers,
    needs_transformers,
    real,
    rows_of,
    small_config,
)
from tests.huggingface.test_sources import run_python, write_folder

TEXTS = ["A fine film. ", "Hello  Naïve <new> wörld 中文\n", " x", ""]
NER = "dslim/bert-base-NER"
CONTRADICTIONS = [
    (BERT, "tokenizer_config", {"do_lower_case": True}, "do_lower_case=True"),
    (BERT, "tokenizer_config", {"strip_accents": True}, "strip_accents=True"),
    (BERT, "tokenizer_config", {"tokenize_chinese_chars": False}, "chinese_chars=False"),
    (BERT, "added_tokens", {"<new>": 28996}, "such as '<new>'"),
    (BERT, "special_tokens_map", {"additional_special_tokens": ["<new>"]}, "such as '<new>'"),
    (GPT2, "tokenizer_config", {"add_prefix_space": True}, "add_prefix_space=True"),
    (GPT2, "tokenizer_config", {"pad_token": "<new>"}, "such as '<new>'"),
]


def assert_transformers_ids(source):
    tokenizer, reference = FastTokenizer.from_hf(source), from_transformers(source)
    assert f"source: transformers' {type(reference).__name__}" in repr(tokenizer)
    assert "new words: compiled" in repr(tokenizer)
    assert rows_of(tokenizer.encode(TEXTS)) == reference(TEXTS)["input_ids"]


@needs_transformers
@pytest.mark.parametrize("name", ["google/flan-t5-small", NER])
def test_a_name_gives_transformers_ids(name):
    assert_transformers_ids(name)


@pytest.mark.parametrize(("name", "file", "content", "message"), CONTRADICTIONS)
def test_a_configuration_is_followed_or_else_refused(tmp_path, name, file, content, message):
    for original in (file_of(name), file_of(name).with_name("config.json")):
        shutil.copy(original, tmp_path)
    (tmp_path / f"{file}.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"{message}.*Tokenizer.from_file"):
        FastTokenizer.from_hf(tmp_path if IS_V1 else tmp_path / "tokenizer.json")
    plain = FastTokenizer.from_hf(tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")))
    assert rows_of(plain.encode(TEXTS)) == [real(name).encode(text).ids for text in TEXTS]
    if HAS_TRANSFORMERS_5:
        assert_transformers_ids(tmp_path)
        assert rows_of(plain.encode(TEXTS)) != from_transformers(tmp_path)(TEXTS)["input_ids"]


@pytest.mark.skipif(not IS_V1, reason="transformers can be imported")
def test_without_transformers_a_name_needs_its_tokenizer_json():
    with pytest.raises(InputError, match=r"has no tokenizer\.json\. transformers can build one"):
        FastTokenizer.from_hf(NER)


@pytest.mark.parametrize("name", [BERT, GPT2, T5])
def test_a_model_saved_without_its_tokenizer_is_refused(tmp_path, name):
    shutil.copy(file_of(name).with_name("config.json"), tmp_path)
    # transformers 4 raises an error of its own.
    is_modern = HAS_TRANSFORMERS_5 or IS_V1
    message = r"found no vocabulary|has no tokenizer\.json" if is_modern else "can't load a"
    with pytest.raises(InputError, match=message):
        FastTokenizer.from_hf(tmp_path)


@needs_transformers
def test_a_folders_own_code_is_never_run(tmp_path):
    config = {"auto_map": {"AutoTokenizer": ["own.Own", None]}, "tokenizer_class": "Own"}
    (write_folder(tmp_path, tokenizer_config=config) / "own.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="Load it yourself and pass the object"):
        FastTokenizer.from_hf(tmp_path)


def test_a_broken_transformers_is_not_taken_for_an_absent_one(tmp_path):
    write_folder(tmp_path, config={"model_type": "bert"})
    (tmp_path / "transformers.py").write_text("raise ImportError('a library is too old')")
    program = (
        f"import sys; sys.path.insert(0, folder := {str(tmp_path)!r})\n"
        "from fastai_fasttok import FastTokenizer\n"
        "try: FastTokenizer.from_hf(folder)\n"
        "except ValueError as error: print(error)"
    )
    assert "can't be imported (a library is too old)" in run_python(program).stdout


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves one model, and answers the request whose number is `server.failing` with a 503."""

    commit = "a" * 40
    files = {  # noqa: RUF012
        "tokenizer.json": small_config(),
        "tokenizer_config.json": {"padding_side": "left", "tokenizer_class": "BertTokenizer"},
        "special_tokens_map.json": {"pad_token": "[UNK]"},
        "config.json": {"model_type": "bert"},
    }

    def do_GET(self):
        path = self.path.partition("?")[0]
        if "/resolve/" in path:
            content = self.files.get(path.rpartition("/")[2])
        elif path.endswith(("/tree/main", f"/tree/{self.commit}")):
            sizes = {name: len(json.dumps(content)) for name, content in self.files.items()}
            content = [{"type": "file", "path": n, "oid": n, "size": s} for n, s in sizes.items()]
        elif "/tree/" in path:
            content = None
        else:
            siblings = [{"rfilename": name} for name in self.files]
            content = {"id": "own/model", "sha": self.commit, "siblings": siblings}
        self.server.requests.append(path)
        fails = len(self.server.requests) == self.server.failing
        body = json.dumps(content).encode()
        self.send_response(503 if fails else 404 if content is None else 200)
        if content is None and not fails:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", self.commit)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("Retry-After", "0")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


ONE_FAILURE = """
import http.server, os
server = http.server.HTTPServer(("127.0.0.1", 0), None)
os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
from tests.huggingface.test_names import fail_each_request
fail_each_request(server)
"""


def fail_each_request(server):
    """In a process of its own, since the client reads its endpoint on import."""
    time.sleep = lambda _: None  # the client's pauses between tries
    server.RequestHandlerClass = Hub
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for cached in ([], ["tokenizer.json"]):
        for failing in range(1, 100):
            with tempfile.TemporaryDirectory() as constants.HF_HUB_CACHE:
                server.requests, server.failing = [], 0
                for file in cached:
                    hf_hub_download("own/model", file)
                server.requests, server.failing = [], failing
                first = padded_row()
                if len(server.requests) < failing:
                    break
                print(first, padded_row(), sep="|")


def padded_row():
    try:
        return FastTokenizer.from_hf("own/model").encode_padded(["it", ""])["input_ids"][1].tolist()
    except InputError:
        return "refused"


def test_one_failed_request_never_changes_the_padding():
    lines = run_python(ONE_FAILURE, no_proxy="127.0.0.1").stdout.splitlines()
    first, second = zip(*(line.split("|") for line in lines), strict=True)
    assert len(lines) > 10
    # The client repeats only some kinds of request, and its threads send them in any order.
    assert set(first) <= {"[0, 1, 2]", "refused"}
    assert set(second) == {"[0, 1, 2]"}


@pytest.mark.parametrize("offline", ["0", "1"])
def test_without_a_network_only_cached_models_load(offline):
    program = (
        "from fastai_fasttok import FastTokenizer\n"
        f"print(FastTokenizer.from_hf({BERT!r}).process_all(['Hello']))\n"
        "try: FastTokenizer.from_hf('google-bert/never-fetched')\n"
        "except ValueError as error: print(error)"
    )
    FastTokenizer.from_hf(BERT)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # and never listening
        result = run_python(
            program,
            HF_ENDPOINT=f"http://127.0.0.1:{reserved.getsockname()[1]}",
            HF_HUB_OFFLINE=offline,
            no_proxy="127.0.0.1",
        )
    assert result.stdout.startswith("[['[CLS]', 'Hello', '[SEP]']]")
    assert "can't be reached" in result.stdout
    assert "Retrying" not in result.stderr


PART_OF_A_MODEL = """
import http.server, os, threading
server = http.server.HTTPServer(("127.0.0.1", 0), None)
os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
from huggingface_hub import constants, snapshot_download
from fastai_fasttok import FastTokenizer
from tests.huggingface.test_names import Hub

server.RequestHandlerClass, server.requests, server.failing = Hub, [], 0
threading.Thread(target=server.serve_forever, daemon=True).start()
snapshot_download("own/model", allow_patterns=["tokenizer*", "config.json"])
server.shutdown()
server.server_close()
for constants.HF_HUB_OFFLINE in (False, True):
    print(FastTokenizer.from_hf("own/model").encode_padded(["it", ""])["input_ids"][1])
"""


def test_without_a_network_the_files_that_were_fetched_are_enough(tmp_path):
    result = run_python(PART_OF_A_MODEL, HF_HUB_CACHE=str(tmp_path), no_proxy="127.0.0.1")
    assert result.stdout == "[3 1 2]\n" * 2


@needs_transformers
@pytest.mark.parametrize("name", [T5, XLMR])
def test_ties_between_unigram_splits_fall_as_in_the_source(name):
    texts = ["-------", "annnnn", *(mark * count for mark in "-.!n" for count in range(3, 20))]
    theirs = from_transformers(name)
    from_file = [real(name).encode(text).ids for text in texts]
    assert theirs(texts)["input_ids"] != from_file
    sources = {theirs: theirs(texts)["input_ids"], file_of(name): from_file}
    for source, wanted in sources.items():
        tokenizer = pickle.loads(pickle.dumps(FastTokenizer.from_hf(source)))
        assert rows_of(tokenizer.encode(texts)) == wanted
    whole = FastTokenizer.from_hf(theirs)
    whole.decode([])  # which loads the whole model
    assert rows_of(whole.encode(texts)) == sources[theirs]


@pytest.mark.skipif(IS_V1 or HAS_TRANSFORMERS_5, reason="only transformers 4 has its own cache")
def test_a_name_loads_where_transformers_has_a_cache_of_its_own(tmp_path):
    program = f"from fastai_fasttok import FastTokenizer; print(FastTokenizer.from_hf({BERT!r}))"
    assert "source: transformers'" in run_python(program, TRANSFORMERS_CACHE=str(tmp_path)).stdout


KERAS = json.dumps({"class_name": "Tokenizer", "config": {"num_words": None}})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.txt", b"[PAD]\n[UNK]\nit\n", "only a vocabulary"),
        ("spiece.model", b"\n\x0e\n\x05<unk>\x15\x00\x00\x00\x00\x18\x02", "a SentencePiece model"),
        ("tokenizer.json", KERAS.encode(), "Keras"),
        ("tokenizer.json", json.dumps(KERAS).encode(), "Keras"),
    ],
)
def test_a_file_of_another_format_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=message):
            FastTokenizer.from_hf(source)
