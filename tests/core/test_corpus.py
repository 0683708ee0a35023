import numpy as np
import pytest

from fastai_fasttok import FastTokenizer


@pytest.fixture
def corpus(tokenizer):
    tokenizer.process_all(["c b a"])  # must not affect the numbering
    return tokenizer.encode(["a b a", "", "c a"])


def test_flat_arrays(corpus):
    assert corpus.itos == ["a", "b", "c"]
    assert corpus.ids.tolist() == [0, 1, 0, 2, 0]
    assert corpus.ids.dtype == np.int32
    assert corpus.offsets.tolist() == [0, 3, 3, 5]
    assert corpus.counts().tolist() == [3, 1, 1]
    assert corpus.lengths.tolist() == [3, 0, 2]
    assert corpus.take(np.array([[3, 1]])).tolist() == [[2, 1]]


def test_rows_and_slices_are_views(corpus):
    assert [row.tolist() for row in corpus] == [[0, 1, 0], [], [2, 0]]
    assert np.shares_memory(corpus[-1], corpus.ids)
    assert np.shares_memory(corpus[1:].ids, corpus.ids)
    assert corpus[1:].to_lists() == [[], ["c", "a"]]
    assert len(corpus[2:1]) == 0
    with pytest.raises(IndexError, match="Row 3"):
        corpus[3]
    with pytest.raises(ValueError, match="step"):
        corpus[::2]


def test_ids_out_of_range_are_an_error(corpus):
    corpus.ids[0] = 3
    for read in (corpus.counts, corpus.to_lists):
        with pytest.raises(IndexError):
            read()


def test_users_text_is_escaped_in_jupyter():
    markup = "<script>alert(1)</script>"
    tokenizer = FastTokenizer(protect=[markup])
    for html in (tokenizer._repr_html_(), tokenizer.encode([markup + "\ud800"] * 9)._repr_html_()):
        assert "<script>" not in html
        assert b"&lt;script&gt;alert(1)" in html.encode()


def test_take_indexes_as_numpy_does(corpus, tmp_path):
    corpus.save(tmp_path / "c")
    for each in (corpus, corpus.load(tmp_path / "c")):
        for positions in ([-1, 0, -5, 4], [], np.array([[3], [1]], np.uint8)):
            assert each.take(positions).tolist() == corpus.ids[positions].tolist()
        for positions in ([-1, 99], [5], [-6], [0.5]):
            with pytest.raises(IndexError, match="Position"):
                each.take(positions)


def test_itos_is_one_plain_list_however_late_it_is_made(tokenizer, tmp_path):
    corpus = tokenizer.encode(["é \ud800 😀", "a é"])
    part = corpus[1:]
    corpus.save(tmp_path / "c")
    tokenizer.process_all(["words that come later"])
    assert corpus.load(tmp_path / "c").itos == corpus.itos == ["é", "\ud800", "😀", "a"]
    assert type(corpus.itos) is list
    corpus.itos[0] = "changed"
    assert part.to_lists() == [["a", "changed"]]
    assert corpus.lazy_itos[0] == "changed"
