"""Tokens without a vocabulary."""

import hashlib
import json
import random
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokWarning
from tests.cubert import fuzzing, reference
from tests.insides import encode_columns
from tests.shared import cases, shared_path

FAILURE = ["___^", "ERROR^", "___", "___EOS___"]
TOKENIZER = FastTokenizer.from_cubert()

needs_reference = pytest.mark.skipif(not reference.AVAILABLE, reason="needs Python 3.10 or 3.11")
may_not_lex = pytest.mark.filterwarnings("ignore:.*can't be lexed")
fragments = st.sampled_from([fragment for group in fuzzing.GROUPS for fragment in group])
sources = st.lists(fragments | st.characters()).map("".join)


def shown(source, tokenizer=TOKENIZER):
    """The tokens between bars, without the underscores of their labels."""
    return "|".join(tokenizer.process_text(source)).replace("___", "")


@may_not_lex
def test_recorded_cases():
    recorded = cases("cubert")
    found = TOKENIZER.process_all([case["source"] for case in recorded])
    assert found == [case["tokens"] for case in recorded]


def test_recorded_standard_library():
    compared = 0
    for name, digests in json.loads(shared_path("cases/cubert-stdlib.json").read_text()).items():
        path = Path(sysconfig.get_path("stdlib"), name)
        if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == digests["source"]:
            tokens = TOKENIZER.process_text(path.read_bytes().decode())
            assert hashlib.sha256(json.dumps(tokens).encode()).hexdigest() == digests["tokens"], (
                name
            )
            compared += 1
    if not compared:
        pytest.skip("no module of this Python is the same as in 3.11.7")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (" \n\u2028", "EOS"),
        ("HTTP2Server getURLFor a_b aǅb aⅧb", "HTT^|P2^|Server|get^|URL^|For|a_^|b|a^|ǅb|aⅧb|EOS"),
        ("if a:\n\tb\n# end", "if|a|:|NEWLINE|INDENT\t|b|NEWLINE|#^| ^|end|NL|DEDENT|EOS"),
        ("a ^= (\n1)\r\n\r\nb", "a|CARET=|(|NL|1|)|NEWLINE|NL|b|EOS"),
        ("a \\\n  b", "a|b|EOS"),
        ("a\n\rlost\nb", "a|NEWLINE|NL|b|EOS"),
        (")\n  (", ")|NEWLINE|(|EOS"),
        ('f"{xY} HTMLParser"', 'f^|"{^|x^|Y^|}^| ^|HTML^|Parser^|"|EOS'),
        ("'''a\r\nb'''", "'''^|a^|CR^|NLCHAR^|b^|'''|EOS"),
        ("#" + " " * 25 + "x", f"#^|{' ' * 15}^|{' ' * 5}^|{' ' * 5}^|x|NL|EOS"),
        ("0777L 0x_f 0b2 1_0.e-1j 1e 1__0", "0|777|L|0x_f|0|b2|1_0.e-1j|1|e|1|__^|0|EOS"),
        ("a<>b->c**=...", "a|<|>|b|->|c|**=|...|EOS"),
        ("a  $ 'b", "a| | |$| |'|b|EOS"),
        ("\ufeffa\0\ud800²b", "\ufeff|a|\0|\ud800|²b|EOS"),
        # A string that was given up makes the lexer give up the next open string too.
        ("'\\\nb\n'''\nc\nd", "'\\^|NLCHAR^|b^|NLCHAR|'''^|NLCHAR^|c^|NLCHAR|d|EOS"),
    ],
)
def test_tokens_on_every_python(source, expected):
    assert shown(source) == expected


@needs_reference
@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_batches_match_the_reference(first_seed):
    for seed in range(first_seed, first_seed + 100):
        fuzzing.check_one(random.Random(seed))


@needs_reference
def test_every_class_of_character_matches_the_reference():
    # All of the alphabets and symbols of the first plane, and a sample of the rest.
    codes = [*range(0x80, 0x3400), *range(0xA400, 0xAC00), *range(0xAC00, 0x20000, 11)]
    lines = [f"{c}a A{c}A{c}a 'a{c}{c}1'" for c in map(chr, codes)]
    assert TOKENIZER.process_all(lines) == list(map(reference.tokens, lines))


@needs_reference
@may_not_lex
@given(sources, st.integers(1, 25))
def test_pieces_join_back_to_their_token(source, length):
    # Replacements that no source can contain, so that they are undone without doubt.
    mappings = {"^": "\udc00", "\n": "\udc01"}
    tokenizer = FastTokenizer.from_cubert(max_piece_length=length, mappings=mappings)
    source = source.replace("\udc00", "").replace("\udc01", "")
    # No piece has a line break, so one can end each token.
    pieces = [p[:-1] if p.endswith("^") else p + "\n" for p in tokenizer.process_text(source)]
    table = str.maketrans(mappings)
    expected = [token_text.translate(table) for _, token_text in reference.lex(source)]
    assert "".join(pieces).split("\n")[:-1] == expected


@pytest.mark.parametrize(
    ("start", "part", "end", "tokens"),
    [("", "'\\", "", 2_000_001), ("x", " ", "$", 1_000_003), ("'''", "a\n", "'''", 2_000_003)],
)
def test_a_million_repeats_of_an_awkward_part(start, part, end, tokens):
    assert TOKENIZER.encode([start + part * 1_000_000 + end]).lengths.tolist() == [tokens]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"skip_kinds": ["COMMENT"]}, "NL|while|a_^|b|CARET|123|EOS"),
        ({"skip_kinds": {"COMMENT", "KEYWORD", "PUNCTUATION", "EOS"}}, "a_^|b|123"),
        ({"reserved_words": ["a_b", "#c"]}, "#c|NL|while|a_b|CARET|123|EOS"),
        ({"reserved_words": ["a_b"], "skip_kinds": ["IDENTIFIER"]}, "#^|c|NL|while|CARET|123|EOS"),
        ({"max_piece_length": 1}, "#^|c|NL|while|a^|_^|b|CARET|1^|2^|3|EOS"),
        ({"mappings": {"^": "↑", "a": "é"}}, "#^|c|NL|while|é_^|b|↑|123|EOS"),
    ],
)
def test_options(options, expected):
    assert shown("#c\nwhile a_b ^ 123", FastTokenizer.from_cubert(**options)) == expected


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"skip_kinds": "COMMENT"}, TypeError, r"skip_kinds=\['COMMENT'\]"),
        ({"skip_kinds": ["comments"]}, ValueError, "'comments'. Choose among KEYWORD"),
        ({"reserved_words": [1]}, TypeError, "reserved_words takes a list"),
        ({"reserved_words": None}, TypeError, "reserved_words takes a list"),
        ({"max_piece_length": 0}, ValueError, "at least 1"),
        ({"max_piece_length": 2.5}, TypeError, "whole number"),
        ({"mappings": ["^"]}, TypeError, "takes a dict"),
        ({"mappings": {"^": None}}, TypeError, "takes a dict"),
        ({"mappings": {}}, ValueError, r"needs the key '\^'"),
        ({"mappings": {"^": "x", "ab": "y"}}, ValueError, "single characters, not 'ab'"),
        ({"mappings": {"^": ""}}, ValueError, "isn't empty"),
        ({"mappings": {"^": "x", "a": "^^"}}, ValueError, "none of the keys"),
        ({"mappings": {"^": "x", "a": "x"}}, ValueError, "replacements that differ"),
        ({"mappings": {"^": "x", "a": "xy"}}, ValueError, "'xy' contains 'x'"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        FastTokenizer.from_cubert(**options)


@pytest.mark.parametrize("n_cpus", [1, 2])
def test_one_warning_for_all_rows_that_cannot_be_lexed(n_cpus):
    long_rows = ["x = 1\n" * 100_000] * 3
    broken = ["f(", "a)", "'''a", "if a:\n    b\n  c"]
    with pytest.warns(FastTokWarning, match=r"^4 row\(s\).* the first is row 3\.") as caught:
        rows = FastTokenizer.from_cubert(n_cpus=n_cpus).process_all([*long_rows, *broken, "ok"])
    assert len(caught) == 1
    assert rows[3:] == [FAILURE] * 4 + [["ok", "___EOS___"]]


def test_markers_are_never_lexed():
    tokenizer, columns = FastTokenizer.from_cubert(max_piece_length=4), [["  a", "# b"], ["c", "("]]
    with pytest.warns(FastTokWarning, match="the first is row 1"):
        rows = encode_columns(tokenizer, columns, bos=True, eos=True, fields=True).to_lists()
    assert ["|".join(row).replace("___", "") for row in rows] == [
        "xxbos|xxfld|1|INDENT  |a|DEDENT|EOS|xxfld|2|c|EOS|xxeos",
        "xxbos|xxfld|1|#^| ^|b|NL|EOS|xxfld|2|^|ERRO^|R^||EOS|xxeos",
    ]
