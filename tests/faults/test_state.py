"""Whatever is raised, wherever, the next call is right."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning, errors
from fastai_fasttok.storage import encode_files
from tests import released
from tests.helpers import unchecked_strings
from tests.shared import ROOT


def failures(fault, **environment):
    command = [sys.executable, "-m", "tests.faults.injector", fault]
    output = subprocess.check_output(command, cwd=ROOT, env={**os.environ, **environment})
    return list(map(int, output.split()))


def test_ctrl_c_at_every_python_step():
    assert min(failures("python_step")) > 200


def test_no_memory_at_every_python_allocation():
    pytest.importorskip("_testcapi")
    assert min(failures("python_allocation")) > 100


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it replaces glibc's malloc")
def test_no_memory_at_every_native_allocation(tmp_path):
    source, library = Path(__file__).with_name("failing_malloc.c"), tmp_path / "failing.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    assert min(failures("native_allocation", LD_PRELOAD=str(library))) > 10


def test_a_finalizer_that_tokenizes_at_every_collection():
    assert min(failures("collection")) > 5


@pytest.fixture(scope="module")
def every_kind():
    return (
        FastTokenizer(),
        FastTokenizer(str.split),
        FastTokenizer.from_cubert(),
        released.small_model(),
    )


@pytest.mark.filterwarnings("ignore:.*can't be lexed")
@given(
    st.lists(st.sampled_from([*b"a \x80\xa0\xbf\xc0\xc3\xe0\xe9\xed\xf0\xf4\xf5\xff"]), max_size=6)
)
@example(list(b"caf\xe9 ok"))
@example(list("(\ud800)".encode("utf-8", "surrogatepass")))
def test_arrow_bytes_are_text_or_an_error(every_kind, data):
    plain = unchecked_strings([b"fine", bytes(data), b"\xc3\xa9"])
    for column in (plain, plain.cast(pa.large_string()), plain.dictionary_encode()):
        for tokenizer in every_kind:
            try:
                text = bytes(data).decode("utf-8", "surrogatepass")
            except UnicodeDecodeError:
                with pytest.raises(FastTokError, match="Row 1 is not valid UTF-8"):
                    tokenizer.process_all(column)
            else:
                assert tokenizer.process_all(column) == tokenizer.process_all(["fine", text, "é"])


def test_a_character_cut_between_two_rows_is_refused(every_kind):
    with pytest.raises(FastTokError, match="Row 0 is not valid UTF-8"):
        every_kind[0].process_all(unchecked_strings([b"caf\xc3", b"\xa9"]))


def test_parquet_that_is_not_utf8_is_refused(tmp_path):
    table = pa.table({"text": unchecked_strings([b"fine", b"caf\xe9 ok"])})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(FastTokError, match=r"Row 0 is not valid UTF-8.*a\.parquet, row 1"):
        encode_files(tmp_path / "a.parquet", tmp_path / "out")


def test_control_characters_are_escaped():
    def rule(text):
        raise ValueError(text)

    with pytest.raises(FastTokError) as caught:
        FastTokenizer(str.split, pre_rules=[rule]).process_text("a\x1b[2J\rb")
    assert str(caught.value).endswith(r"a\x1b[2J\rb")
    assert r"  protect: \x1b[2J a\nb" in repr(FastTokenizer(str.split, protect=["\x1b[2J", "a\nb"]))
    with pytest.warns(FastTokWarning, match=r"^a\\x07$"):
        errors.warn("a\a")


def test_a_language_whose_dependency_is_missing(tmp_path):
    (tmp_path / "a.csv").write_text("text\nabc\n")
    program = (
        "import sys; sys.modules['sudachipy'] = None; import fastai_fasttok.cli as c; c.main()"
    )
    arguments = "encode", tmp_path / "a.csv", "--lang", "ja", "-o", tmp_path / "out"
    result = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    [line] = result.stderr.decode().splitlines()
    assert line.startswith("fasttok: error: lang='ja' needs a package that is missing")
    assert "pip install sudachipy" in line
