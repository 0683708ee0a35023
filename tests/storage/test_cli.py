"""The `fasttok` command."""

import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest

from fastai_fasttok import FastTokenizer, TokenizedCorpus
from fastai_fasttok.cli import main
from tests.storage.helpers import assert_same, output_of, start_python, write_table

TEXTS = ["Sooo GOOD <b>!", "an e-mail"]


@pytest.fixture
def encode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "a.csv", TEXTS)

    def run(arguments, source="a.csv"):
        assert main(["encode", source, "-o", "out", *arguments.split()]) == 0
        return TokenizedCorpus.load("out")

    return run


def test_encode(encode, capsys):
    corpus = encode("--text TEXT --keep label")
    assert " ".join(corpus.tokens(0)) == "xxbos xxmaj sooo xxup good < b > !"
    assert corpus.columns.to_pydict() == {"label": [0, 1]}
    assert capsys.readouterr().out.startswith("Stored 2 rows and 14 tokens (13 distinct) in ")


@pytest.mark.parametrize(
    ("arguments", "row", "tokens"),
    [
        ("--fastai 2", 0, "xxbos s xxrep 3 o xxup good < b > !"),
        ("--fastai 2 --text label --text text", 1, "xxbos xxfld 1 1 xxfld 2 an e - mail"),
        ("--fastai 2 --text label --text text --no-mark-fields", 1, "xxbos 1 an e - mail"),
        ("--text label --text text", 1, "xxbos 1 an e - mail"),
        ("--no-bos --eos --mark-fields --special-case e-mail", 1, "xxfld 1 an e-mail xxeos"),
        ("--protect <b> --n-cpus 1", 0, "xxbos xxmaj sooo xxup good <b> !"),
        ("--lang de", 1, "xxbos an e-mail"),
    ],
)
def test_fastais_settings(encode, arguments, row, tokens):
    assert encode(arguments).tokens(row) == tokens.split()


def test_hugging_face(encode):
    tokenizers = pytest.importorskip("tokenizers")
    vocabulary = {"[PAD]": 0, "[UNK]": 1, "unused": 2, "mail": 3, "an": 4, "GOOD": 5}
    reference = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    reference.save("tokenizer.json")
    corpus = encode("--hf tokenizer.json --max-length 4")
    assert [row.tolist() for row in corpus] == [reference.encode(t).ids[:4] for t in TEXTS]
    assert_same(corpus, FastTokenizer.from_hf("tokenizer.json", 4).encode(TEXTS))


def test_cubert(encode):
    Path("code").mkdir()
    Path("code/a.py").write_text("fooBar = 1\n")
    corpus = encode("--cubert", "code")
    assert_same(corpus, FastTokenizer.from_cubert().encode(["fooBar = 1\n"]))
    assert corpus.columns["path"].to_pylist() == ["a.py"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--text body", "no column 'body'. Its columns are: 'text', 'label'"),
        ("--hf x --cubert", "--hf and --cubert belong to different tokenizers"),
        ("--cubert --lang de", "--lang and --cubert belong"),
        ("--max-length 5", "needs --hf"),
        ("--fastai 2 --no-bos", "always add xxbos"),
        ("--lang klingon", "no language 'klingon'"),
        ("-o .", "left alone"),
        ("-o a.csv/out", "a.csv" if os.name == "nt" else "Not a directory"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # spaCy 2's
def test_a_mistake_gets_one_line(encode, capsys, arguments, message):
    assert main(["encode", "a.csv", "-o", "out", *arguments.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("fasttok: error: ")
    assert message in line


def test_bad_rows_are_counted(encode, capsys):
    Path("b.csv").write_text("text,label\nshort\n1,2,3\na,b\n")
    assert len(encode("--skip-bad-rows", "b.csv")) == 1
    assert re.search(r"Skipped 2 bad row.*b\.csv, line 2", capsys.readouterr().err)


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no control character in a name")
def test_a_warning_is_one_line_and_cannot_drive_the_terminal(encode, capsys):
    Path("\x1b[2J.csv").write_text("text\na,b\nc\n")
    assert len(encode("--skip-bad-rows", "\x1b[2J.csv")) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"fasttok: warning: .*\\x1b\[2J\.csv, line 2.*", line)


def test_help_is_given_without_loading_the_heavy_libraries():
    program = (
        "import runpy, sys\n"
        "try: runpy.run_module('fastai_fasttok', run_name='__main__')\n"
        "finally: assert not {'spacy', 'torch', 'pyarrow'} & set(sys.modules)"
    )
    assert "fasttok encode INPUT..." in output_of(start_python("-c", program, "encode", "--help"))


# Verifies the file, then does so again with a stock fastai that has been made to differ.
VERIFIER = """
import importlib, sys
from fastai_fasttok.cli import main
assert main(["verify", *sys.argv[2:]]) == 0
importlib.import_module(f"fastai_fasttok.{sys.argv[1]}.stock")
if sys.argv[1] == "v1":
    from fastai.text.transform import Tokenizer
    stock = Tokenizer.process_text
    Tokenizer.process_text = lambda self, text, tok: stock(self, text.replace("OO", "0"), tok)
else:
    from fastai.text.core import TokenizeWithRules
    stock = TokenizeWithRules.__call__
    TokenizeWithRules.__call__ = lambda f, rows: stock(f, [t.replace("OO", "0") for t in rows])
sys.exit(main(["verify", *sys.argv[2:]]))
"""


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_verify(tmp_path, version):
    overlay = Path(sys.prefix) / "overlays" / version
    if not overlay.exists():
        pytest.skip(f"fastai {version} is not installed")
    source = write_table(tmp_path / "a.csv", ["plain"] * 6 + ["GOOD \x1b[2J café"] * 2)
    arguments = version, source, "--text", "text", "--text", "label", "--rows", 4
    process = start_python("-c", VERIFIER, *arguments, paths=[overlay], PYTHONIOENCODING="ascii")
    same, different = output_of(process, status=1).split("tokens are the same.")
    assert re.search(rf"^4 rows.*\n  fastai {version[1]}\..*MB/s\n  fastai_fasttok.*MB/s", same)
    assert "Row 6, where row 0 is at" in different
    assert r"text:  'GOOD \x1b[2J caf\xe9 0'" in different
    assert re.search("stock: .*'g0d'.*\n  ours: .*'good'", different)
    assert "differ in 1 of 4 rows" in different


@pytest.mark.parametrize(("version", "tokens"), [("v1", "xxmaj sooo"), ("v2", "s xxrep 3 o")])
def test_the_default_rules_are_the_installed_fastais(tmp_path, version, tokens):
    overlay = Path(sys.prefix) / "overlays" / version
    if not overlay.exists():
        pytest.skip(f"fastai {version} is not installed")
    program = (
        "import sys; from fastai_fasttok import FastTokenizer, cli, storage\n"
        "source, out = sys.argv[1:]\n"
        "cli.main(['encode', source, '-o', out + '/command'])\n"
        "storage.encode_files(source, out + '/function')\n"
        "storage.encode_files(source, out + '/given', FastTokenizer())\n"
    )
    source = write_table(tmp_path / "a.csv", ["Sooo"])
    output_of(start_python("-c", program, source, tmp_path, paths=[overlay]))
    for name, expected in {"command": tokens, "function": tokens, "given": "xxmaj sooo"}.items():
        assert TokenizedCorpus.load(tmp_path / name).tokens(0)[1:] == expected.split()


@pytest.mark.skipif(importlib.util.find_spec("fastai") is not None, reason="fastai is installed")
def test_verify_without_fastai(encode, capsys):
    assert main(["verify", "a.csv"]) == 2
    message = capsys.readouterr().err
    assert "no fastai to compare with" in message
    assert 'pip install ".[fastai1]"' in message
