import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from fastai_fasttok import FastTokenizer, FastTokError
from tests.released import needs_numpy_2
from tests.shared import ROOT

STORED = Path(__file__).parent / "stored"
TEXT = "Don't <ent>STOP</ent> (e.g. now)"
TOKENS = ["xxmaj", "do", "n't", "<ent>", "xxup", "stop", "</ent>", "(", "e.g.", "now", ")"]


def test_a_pickle_does_not_grow_with_use_and_names_no_file(tmp_path):
    tokenizer = FastTokenizer(cache_dir=tmp_path)
    before = pickle.dumps(tokenizer)
    tokenizer.process_all([f"word{i}" for i in range(5000)])
    assert pickle.dumps(tokenizer) == before
    for place in (tmp_path, sys.prefix, ROOT):
        assert str(place).encode() not in before


def test_a_pickle_gives_its_tokens_and_ids_without_fastai_torch_or_spacy():
    program = (
        "import pickle, sys\n"
        "sys.modules.update(dict.fromkeys(['fastai', 'torch', 'spacy', 'pandas']))\n"
        "tokenizer, vocab = pickle.load(sys.stdin.buffer)\n"
        f"print(tokenizer.process_text({TEXT!r}), tokenizer.encode(['do it'], vocab=vocab).ids)"
    )
    pickled = pickle.dumps((FastTokenizer(protect=["<ent>", "</ent>"]), ["xxunk", "do"]))
    output = subprocess.check_output([sys.executable, "-c", program], input=pickled)
    assert output.decode().strip() == f"{TOKENS} [1 0]"


def test_a_pickled_lambda_holds_no_path():
    tokenizer = FastTokenizer(pre_rules=[lambda text: "".join(c for c in text[::-1])])
    for pickled in map(pickle.dumps, (tokenizer, tokenizer.encode(["ab"]))):
        assert Path(__file__).parent.as_posix().encode() not in pickled.replace(b"\\", b"/")
    assert pickle.loads(pickle.dumps(tokenizer)).process_text("ba") == ["ab"]


def test_lambdas_are_pickled_and_attributes_can_still_be_changed():
    tokenizer = pickle.loads(pickle.dumps(FastTokenizer(pre_rules=[lambda text: text[::-1]])))
    assert tokenizer.process_text("ba") == ["ab"]
    tokenizer.pre_rules.append(str.upper)
    assert tokenizer.process_text("ba") == ["xxup", "ab"]


@needs_numpy_2
def test_format_1_opens():
    tokenizer, corpus = pickle.loads((STORED / "tokenizer-and-corpus-1.pkl").read_bytes())
    assert tokenizer.process_text(TEXT) == TOKENS
    assert corpus.to_lists() == [TOKENS]
    assert corpus.recipe == tokenizer.encode([]).recipe


@needs_numpy_2
def test_a_corpus_with_a_recipe_of_version_2_builds_fastai_2s_vocabulary():
    corpus = pickle.loads(
        gzip.decompress((STORED / "pinned-4/fastai-2-corpus.pkl.gz").read_bytes())
    )
    assert corpus.to_lists() == [["a", "b", "a", "b", "a"]]
    # fastai 1 would put "xxmaj" before "xxrep", and keep "b", which occurs twice.
    assert corpus.vocab()[5:] == ["xxrep", "xxwrep", "xxup", "xxmaj", "a", *["xxfake"] * 6]


def test_a_newer_format_is_refused(tokenizer):
    state = tokenizer.__getstate__()
    for newer in ({**state, "version": 9}, {**state, "recipe": {**state["recipe"], "version": 9}}):
        with pytest.raises(FastTokError, match=r"version 9.*Upgrade"):
            FastTokenizer.__new__(FastTokenizer).__setstate__(newer)
