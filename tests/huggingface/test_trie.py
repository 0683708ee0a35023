"""The trie finds exactly the tokens that a search of the strings finds."""

from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok.native.trie import Trie

texts = st.text("ab#\x00\x7féя中😀", max_size=5)


@given(tokens=st.lists(texts, max_size=80), parts=st.lists(texts, max_size=6), prefix=texts)
def test_tokens_within_a_text(tokens, parts, prefix):
    text, trie = "".join(parts + tokens[::3]), Trie(tokens, range(len(tokens)))
    last_ids = {token: i for i, token in enumerate(tokens)}
    for start in ("", prefix[:1], prefix):
        rests = {t[len(start) :]: i for t, i in last_ids.items() if t.startswith(start)}
        assert trie.ids_within(text, start) == {i for r, i in rests.items() if r and r in text}


def test_nodes_with_every_child_and_a_very_long_token():
    characters = [*map(chr, range(0x800, 0x900)), *map(chr, range(128))]
    tokens = [first + second for first in characters for second in characters]
    trie = Trie([*tokens, "\u4e00" * 100_000], range(len(tokens) + 1))
    assert trie.ids_within("\u4e01".join(tokens)) == set(range(len(tokens)))
    assert trie.ids_within("\u4e00", "\u4e00" * 99_999) == {len(tokens)}
