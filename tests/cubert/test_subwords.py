"""Vocabulary files, a model's ids, and the way back to code."""

import inspect
import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokWarning
from fastai_fasttok.errors import InputError, InputTypeError
from tests.cubert import fuzzing
from tests.insides import encode_columns

NEWLINE = r"\u\u\uNEWLINE\u\u\u_"
ENTRIES = ["<EOS>_", "<pad>_", NEWLINE, "ab", "abc", "cd_", "é", *map(chr, range(32, 127))]
FILE = "".join(f"'{entry}'\n" for entry in ENTRIES).encode()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(data=FILE, **options):
        path = tmp_path_factory.mktemp("vocabulary") / "subwords.txt"
        path.write_bytes(data)
        return FastTokenizer.from_cubert(path, **options)

    return load


@pytest.fixture(scope="module")
def tokenizer(load):
    return load()


def pieces_of(subwords):
    """Undo tensor2tensor's escapes."""

    def unescape(match):
        return {"u": "_", "\\": "\\"}.get(match[1]) or chr(int(match[1][:-1]))

    escaped = "".join(subwords).split("_")[:-1]
    return [re.sub(r"\\(u|\\|[0-9]+;)", unescape, piece) for piece in escaped]


def test_the_longest_entry_wins_without_backtracking(tokenizer):
    corpus = tokenizer.encode(["abcd", "", "ab"])
    assert corpus.itos == ENTRIES
    assert corpus.to_lists() == [["abc", "d", "_", NEWLINE], [], ["ab", "_", NEWLINE]]
    assert corpus[0].tolist() == [4, ENTRIES.index("d"), ENTRIES.index("_"), 2]


def test_escapes(tokenizer):
    assert "".join(tokenizer.process_text("é中_ \\")) == r"é\20013;\u_ _\\_" + NEWLINE


@pytest.mark.parametrize(
    ("source", "skipped", "pieces"),
    [
        ("a\nb\n", [], "a NEWLINE b NEWLINE"),
        ("if a:\n\tb", [], "if a : NEWLINE INDENT\t b DEDENT NEWLINE"),
        ("a\n1", ["NUMBER"], "a NEWLINE"),
        ("a\nb", ["NEWLINE", "EOS"], "a b NEWLINE"),
        ("1", ["NUMBER"], ""),
    ],
)
def test_the_last_sentence_ends_in_one_newline(load, source, skipped, pieces):
    subwords = load(skip_kinds=skipped).process_text(source)
    assert " ".join(pieces_of(subwords)).replace("___", "") == pieces


def test_markers_are_left_out(tokenizer):
    corpus = encode_columns(tokenizer, [["ab"], ["abc"]], bos=True, eos=True, fields=True)
    assert corpus.tokens(0) == ["ab", "_", NEWLINE, "abc", "_", NEWLINE]


@pytest.mark.filterwarnings("ignore:.*can't be lexed")
@given(st.randoms(use_true_random=False), st.text())
def test_subwords_join_up_to_their_token(tokenizer, rng, text):
    source = fuzzing.random_source(rng) + text
    pieces = FastTokenizer.from_cubert().process_text(source)[:-1]
    if pieces and pieces[-1] != "___NEWLINE___":
        pieces.append("___NEWLINE___")
    assert pieces_of(tokenizer.process_text(source)) == pieces


def test_ids_decode_to_readable_code(tokenizer):
    source = "def getX(a):\n\tif a^1:  # Hi\n\t\treturn '中\\n'\n\n\t___NL___, ___INDENT___a\nb"
    assert tokenizer.decode(tokenizer.encode([source])[0]) == (
        "def getX ( a ) :\n\tif a ^ 1 : # Hi\n\t\treturn '中\\n'\n\n\t___NL___ , ___INDENT___a\nb"
    )


def test_decoded_code_gives_the_same_ids(tokenizer):
    ids = tokenizer.encode([inspect.getsource(textwrap)])[0].tolist()
    assert tokenizer.encode([tokenizer.decode(ids)])[0].tolist() == ids


@pytest.mark.parametrize(
    ("subwords", "text"),
    [
        ("get^_Val", "getVal"),
        ("a_get^_", "a get"),
        (r"\u\u\uDEDENT\u\u\u_a_", "a"),
        (r"\9999999;_\12", r"\9999999; \12"),
        ("", ""),
    ],
)
def test_fragments_decode(tokenizer, subwords, text):
    assert tokenizer.decode([ENTRIES.index(c) for c in subwords]) == text


@pytest.mark.parametrize("number", [-100, len(ENTRIES)])
def test_foreign_ids_are_refused(tokenizer, number):
    with pytest.raises(InputError, match=f"{number}, which is not an id"):
        tokenizer.decode([number])


def test_padding(load, tokenizer):
    assert tokenizer.pad_token_id == 1
    assert load(FILE.replace(b"<pad>", b"[PAD]")).pad_token_id == 1
    assert load(FILE.replace(b"<pad>", b"other")).pad_token_id == 0


def test_entries_keep_their_line_numbers(load):
    lines = ['"ab"', "", "''", "bare_  ", "'open", "''a''", "'\r'", "'\f\x85\u2028'"]
    with pytest.warns(FastTokWarning, match=f"line {len(ENTRIES) + 2} is blank"):
        corpus = load(FILE + "\n".join(lines).encode()).encode(["ab"])
    assert corpus.itos[len(ENTRIES) :] == [
        "ab",
        "",
        "",
        "bare_",
        "'open",
        "'a'",
        "\r",
        "\f\x85\u2028",
    ]
    assert corpus[0][0] == len(ENTRIES)


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + FILE,
        FILE.replace(b"\n", b"\r\n"),
        FILE.replace(b"\n", b" \t\n"),
        FILE[:-1],
    ],
    ids=["byte-order mark", "crlf", "trailing blanks", "no final newline"],
)
def test_files_saved_in_other_ways(load, data):
    assert load(data).encode([]).itos == ENTRIES


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FILE.decode().encode("cp1252"), "line 7: it isn't UTF-8"),
        (FILE.decode().encode("utf-16"), "line 1: it isn't UTF-8"),
        (FILE.replace(b"'abc'", b"'abc"), "line 5: .*abc.* closing quote"),
        (FILE[:-3], f"line {len(ENTRIES)}: .* closing quote"),
        (FILE.replace(b"\n", b"\r"), "line 1: lines end in a carriage return"),
        (b"", "line 1: the file is empty"),
        (b"[PAD]\nthe\n##s\n", "line 3: .* no entry that ends in '_'"),
    ],
    ids=["cp1252", "utf-16", "open quote", "cut short", "cr", "empty", "WordPiece"],
)
def test_a_malformed_file_gets_an_error_with_its_line(load, data, message):
    with pytest.raises(InputError, match=rf"subwords\.txt, {message}"):
        load(data)


def test_what_is_not_a_file_is_refused(tmp_path):
    for path in (tmp_path / "absent.txt", tmp_path):
        with pytest.raises(InputError, match="Can't read the vocabulary"):
            FastTokenizer.from_cubert(path)
    with pytest.raises(InputTypeError, match="path of a CuBERT vocabulary file, not list"):
        FastTokenizer.from_cubert(ENTRIES)


def test_a_token_that_cannot_be_encoded_names_its_row(load):
    tokenizer = load(FILE.replace(b"'c'\n", b""))
    with pytest.raises(InputError, match=r"token 'ace' in row 1: .* character 'c'"):
        tokenizer.encode(["abc", "ace"])
    assert tokenizer.process_text("abc") == ["abc", "_", NEWLINE]
