"""A trained SentencePiece model as `tok_func`, against the library and stock fastai's rules."""

import base64
import contextlib
import functools
import io
import json
import pickle
import random
import sys

import pytest
import sentencepiece
from hypothesis import given, settings

from fastai_fasttok import FastTokenizer, TokenizedCorpus
from fastai_fasttok.errors import InputError, MissingDependency, RuleError
from fastai_fasttok.storage import encode_files
from tests import awkward, insides, shared

MARKERS = ["▁xx" + name for name in "unk pad bos eos fld rep wrep up maj".split()]  # noqa: SIM905
# Each model's options for training, and the start of the reason why it needs whole rows, if any.
MODELS = {
    "unigram": ({}, None),
    "bpe": ({"model_type": "bpe"}, None),
    "no markers": ({"user_defined_symbols": []}, None),
    "symbols in words": ({"user_defined_symbols": ["so", "e.g", "!", "é", "▁a"]}, None),
    "bpe with symbols": ({"model_type": "bpe", "user_defined_symbols": ["so", "s", "▁a"]}, None),
    "bytes": ({"byte_fallback": True}, None),
    "bpe with bytes": ({"model_type": "bpe", "byte_fallback": True}, None),
    "identity": ({"normalization_rule_name": "identity"}, None),
    "nfkc": ({"model_type": "bpe", "normalization_rule_name": "nfkc"}, None),
    "case folding": ({"normalization_rule_name": "nmt_nfkc_cf"}, None),
    "phrases": ({"split_by_whitespace": False}, "the model's pieces can span words"),
    "suffixes": ({"treat_whitespace_as_suffix": True}, "the model doesn't start each word"),
    "no prefix": ({"add_dummy_prefix": False}, "the model doesn't start each word"),
    "all spaces": ({"remove_extra_whitespaces": False}, "the model doesn't start each word"),
    "line breaks": ({"user_defined_symbols": ["\n"]}, "the model's piece '\\n'"),
    "characters": ({"model_type": "char"}, "the model is neither"),
}
CORPORA = {"comments": 3000, "posts": 300, "emotions": 2000, "languages": 4000, "scripts": 1500}


def train(texts, **options):
    model = io.BytesIO()
    defaults = {"vocab_size": 1500, "user_defined_symbols": MARKERS, "character_coverage": 0.99}
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter(texts),
        model_writer=model,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **(defaults | options),
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


@functools.cache
def trained(name):
    texts = shared.texts("comments", 300) + shared.texts("languages", 200)
    return train(map(str.lower, texts), **MODELS[name][0])


@functools.cache
def tokenizer_of(name, fastai):
    return FastTokenizer(trained(name), fastai=fastai)


def expected(processor, tokenizer, text, fastai):
    """The order of `SPProcessor` for fastai 1, and of `TokenizeWithRules` for fastai 2."""

    def apply(rules, value):
        return functools.reduce(lambda value, rule: rule(value), rules, value)

    if fastai == 2:
        pieces = processor.EncodeAsPieces(apply(tokenizer.pre_rules, text))
        return apply(tokenizer.post_rules, pieces)
    words = apply(tokenizer.pre_rules, text.strip(" ")).split()
    return processor.EncodeAsPieces(" ".join(apply(tokenizer.post_rules, words)))


@contextlib.contextmanager
def rows_given_to_the_library():
    rows, encode = [], sentencepiece.SentencePieceProcessor.EncodeAsPieces

    def recording(self, texts, **options):
        rows.extend(texts if isinstance(texts, list) else [texts])
        return encode(self, texts, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sentencepiece.SentencePieceProcessor, "EncodeAsPieces", recording)
        yield rows


@pytest.mark.parametrize("fastai", [1, 2])
@pytest.mark.parametrize("kind", ["unigram", "bpe"])
@pytest.mark.parametrize("corpus", CORPORA)
def test_real_texts_get_the_librarys_pieces_mostly_without_it(corpus, kind, fastai):
    texts = shared.texts(corpus, CORPORA[corpus])
    processor = train(map(str.lower, texts[:: len(texts) // 200 + 1]), model_type=kind)
    tokenizer = FastTokenizer(processor, fastai=fastai, n_cpus=2)
    with rows_given_to_the_library() as asked:
        rows = tokenizer.process_all(texts)
    assert rows == [expected(processor, tokenizer, text, fastai) for text in texts]
    if corpus == "posts":  # the long rows that stand in for these repeat a few sentences
        shared.shared_path("corpora/posts.jsonl.gz")
    assert len(asked) < len(texts) / 2


@pytest.mark.parametrize("fastai", [1, 2])
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=settings().max_examples // 5)
@given(texts=awkward.batches)
def test_awkward_texts_get_the_librarys_pieces(name, fastai, texts):
    tokenizer = tokenizer_of(name, fastai)
    texts = [*texts, texts[0].replace("a", "▁"), texts[0].replace(" ", "") * 30]
    wanted = [expected(trained(name), tokenizer, text, fastai) for text in texts]
    assert tokenizer.process_all(texts) == wanted


@pytest.mark.parametrize("name", MODELS)
def test_only_a_model_that_needs_whole_rows_gets_them(name):
    tokenizer, reason = tokenizer_of(name, 2), MODELS[name][1]
    with rows_given_to_the_library() as asked:
        tokenizer.process_all(["the", "and"])
    assert asked == (["xxbos the", "xxbos and"] if reason else [])
    assert (reason or "the SentencePiece model are compiled") in repr(tokenizer)


@pytest.mark.parametrize("name", ["unigram", "identity", "nfkc", "case folding"])
def test_every_space_and_control_character_between_words(name):
    characters = [c for c in map(chr, range(0x3100)) if c.isspace() or not c.isprintable()]
    shapes = ["a{}b", "a {} b", "{}\u0301a{}", "e{}{}\u0301 ¨{}", "{}"]
    texts = [shape.replace("{}", c) for c in [*characters, "▁", "¨"] for shape in shapes]
    tokenizer = FastTokenizer(trained(name), fastai=2, pre_rules=[], post_rules=[])
    assert tokenizer.process_all(texts) == trained(name).EncodeAsPieces(texts)


def test_ties_that_the_rounding_of_a_long_row_turns():
    rng = random.Random(0)
    words = ["".join(rng.choices("abc", k=rng.randint(1, 12))) for _ in range(3000)]
    processor = train(words, vocab_size=40, user_defined_symbols=[])
    tokenizer = FastTokenizer(processor, fastai=2, pre_rules=[], post_rules=[])
    # Each row ends in a word that may be a tie, after a run of words that aren't.
    repeats = [word[:3] * rng.randint(2, 9) for word in words[:400]]
    texts = ["a " * rng.choice([1, 30, 1000, 5000]) + word for word in repeats]
    wanted, alone = processor.EncodeAsPieces(texts), processor.EncodeAsPieces(repeats)
    assert any(row[-len(word) :] != word for row, word in zip(wanted, alone, strict=True))
    assert tokenizer.process_all(texts) == wanted


def test_normalization_rules_may_span_words(tmp_path):
    (tmp_path / "rules.tsv").write_text("61 20 62\t63\n")  # "a b" becomes "c"
    processor = train(["a b c d"] * 9, normalization_rule_tsv=str(tmp_path / "rules.tsv"))
    tokenizer = FastTokenizer(processor, fastai=2, pre_rules=[])
    assert tokenizer.process_text("d a b") == processor.EncodeAsPieces("d c")


@pytest.mark.parametrize("fastai", [1, 2])
def test_your_own_rules_run_where_stock_runs_them(fastai):
    tokenizer, texts = (
        FastTokenizer(trained("unigram"), fastai=fastai),
        shared.texts("comments", 200),
    )
    tokenizer.pre_rules.insert(0, lambda text: text.replace(" ", " so ") + "!")
    tokenizer.post_rules.insert(0, lambda tokens: tokens[::-1])
    texts = [f" {text} " for text in texts]
    wanted = [expected(trained("unigram"), tokenizer, text, fastai) for text in texts]
    assert tokenizer.process_all(texts) == wanted
    tokenizer.post_rules.append(lambda tokens: tokens if len(tokens) > 9 else 1 / 0)
    with pytest.raises(RuleError, match="row 1"):
        tokenizer.process_all(["one two three four five six", ""])


@pytest.mark.parametrize("fastai", [1, 2])
@pytest.mark.parametrize("name", ["unigram", "no markers", "phrases"])
def test_a_protected_string_stays_one_token(name, fastai):
    tokenizer = FastTokenizer(trained(name), fastai=fastai, protect=["[SEP]"])
    before, after = tokenizer.process_text("Hello"), trained(name).EncodeAsPieces("you")
    assert tokenizer.process_text("Hello [SEP] you") == [*before, "[SEP]", *after]


@pytest.mark.parametrize("fastai", [1, 2])
def test_what_is_stored_has_the_model_but_none_of_its_paths(fastai, tmp_path):
    folder, texts = tmp_path / "private", shared.texts("comments", 100)
    folder.mkdir()
    (folder / "texts").write_text("\n".join(texts), encoding="utf-8")
    sentencepiece.SentencePieceTrainer.Train(
        input=[str(folder / "texts")], model_prefix=str(folder / "m"), vocab_size=200, minloglevel=2
    )
    processor = sentencepiece.SentencePieceProcessor(str(folder / "m.model"))
    assert str(folder).encode() in processor.serialized_model_proto()
    tokenizer = FastTokenizer(processor, fastai=fastai, cache_dir=tmp_path / "cache")
    wanted = [expected(processor, tokenizer, text, fastai) for text in texts]
    tokenizer.encode(texts)
    tokenizer.encode(texts).save(tmp_path / "corpus")
    corpus = TokenizedCorpus.load(tmp_path / "corpus")
    assert list(map(corpus.tokens, range(len(texts)))) == wanted
    assert pickle.loads(pickle.dumps(tokenizer)).process_all(texts) == wanted
    stored = json.loads(json.dumps(corpus.recipe.to_state()))
    assert str(folder).encode() not in base64.b64decode(stored["settings"]["splitter"]["model"])


@pytest.mark.parametrize("fastai", [1, 2])
def test_without_the_compiled_modules(fastai, monkeypatch):
    insides.without_compiled_modules(monkeypatch)
    texts = [*shared.texts("languages", 100), " so so so so ", "a \ud800 [SEP] b"]
    tokenizer = FastTokenizer(trained("no markers"), fastai=fastai, protect=["[SEP]"])
    assert "engine: general" in repr(tokenizer)
    rows = tokenizer.process_all(texts)
    monkeypatch.undo()
    compiled = FastTokenizer(trained("no markers"), fastai=fastai, protect=["[SEP]"])
    assert rows == compiled.process_all(texts)


@pytest.mark.parametrize(("fastai", "rule"), [(1, "deal_caps"), (2, "replace_maj")])
def test_explain_groups_the_pieces_by_word(fastai, rule):
    tokenizer = tokenizer_of("unigram", fastai)
    explanation = tokenizer.explain("The quixotic")
    assert explanation.steps[0] == (rule, "xxmaj the quixotic")
    assert [word.text for word in explanation.words][-3:] == ["xxmaj", "the", "quixotic"]
    tokens = [token for word in explanation.words for token in word.tokens]
    assert [token.text for token in tokens] == tokenizer.process_text("The quixotic")
    assert {token.reason for token in tokens} == {"", "SentencePiece"}


def test_files_are_encoded_with_the_model(tmp_path):
    tokenizer, texts = tokenizer_of("unigram", 2), shared.texts("comments", 100)
    lines = (json.dumps({"text": text}) + "\n" for text in texts)
    (tmp_path / "texts.jsonl").write_text("".join(lines))
    corpus = encode_files(tmp_path / "texts.jsonl", tmp_path / "corpus", tokenizer=tokenizer)
    wanted = [expected(trained("unigram"), tokenizer, text, 2) for text in texts]
    assert list(map(corpus.tokens, range(len(texts)))) == wanted


def test_a_model_needs_the_library(monkeypatch):
    pickled = pickle.dumps(FastTokenizer(trained("bpe")))
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(MissingDependency, match="pip install sentencepiece"):
        pickle.loads(pickled).process_text("text")


class Lowering(sentencepiece.SentencePieceProcessor):
    def Encode(self, input, **options):
        return super().Encode(input.lower(), **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Lowering, {}),
        (sentencepiece.SentencePieceProcessor, {"add_bos": True}),
        (sentencepiece.SentencePieceProcessor, {"enable_sampling": True}),
    ],
)
def test_a_processor_that_splits_otherwise_is_refused(kind, options):
    with pytest.raises(InputError, match="Pass a plain one"):
        FastTokenizer(kind(model_proto=trained("bpe").serialized_model_proto(), **options))


@pytest.mark.parametrize("options", ["bos:eos", "reverse", "unk"])
def test_extra_options_are_refused(options):
    processor = train(["one 2"] * 9)
    if not hasattr(processor, "SetEncodeExtraOptions"):
        pytest.skip("this sentencepiece has only the constructor's options")
    processor.SetEncodeExtraOptions(options)
    with pytest.raises(InputError, match="Pass a plain one"):
        FastTokenizer(processor)


def test_an_untrained_processor_is_refused():
    with pytest.raises(InputError, match="no model yet"):
        FastTokenizer(sentencepiece.SentencePieceProcessor())
