"""Learners that stock fastai 2 exports, and its answers. This module never imports our package."""

import contextlib
import io
import pickle
import random
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tests import awkward, samples, shared

from fastai.text import all as stock

TABLE = samples.table()[:48]
_rng = random.Random(0)
TEXTS = [case["text"] for case in shared.cases()][::4] + shared.texts("emotions", 10)
TEXTS += [awkward.random_text(_rng) for _ in range(10)]
TEXTS += ["Two\n lines", "xxfld 1 marked by hand", "a <ORT> z.B. 12 NAME", "", "xxbos"]
# spaCy can't store a lone surrogate.
TEXTS = [text[:400] for text in TEXTS if not re.search("[\ud800-\udfff]", text)]
LOADING = {"bs": 8, "num_workers": 0}


def zero_digits(text):
    return re.sub(r"\d", "0", text)


def drop_a_letter(text):
    place = random.randrange(len(text) + 1)
    return text[:place] + text[place + 1 :]


def whole_vocab(tokenizer):
    """It knows each new text's tokens, as training and as inference give them."""
    tokens = {token for text in TEXTS for token in tokenizer(text)}
    tokens |= {token.replace(" ", "▁") for token in tokens}
    return [*stock.defaults.text_spec_tok, *sorted(tokens - {*stock.defaults.text_spec_tok})]


def from_df(folder, columns="text", is_lm=False, backwards=False, **options):
    tokenizer = stock.Tokenizer.from_df(columns, n_workers=0, **options)
    text = stock.TextBlock(tokenizer, whole_vocab(tokenizer), is_lm, 8, backwards)
    labels = {} if is_lm else {"get_y": stock.ColReader("label")}
    blocks = text if is_lm else (text, stock.CategoryBlock)
    return stock.DataBlock(blocks, get_x=stock.ColReader("text"), **labels).dataloaders(
        TABLE, **LOADING
    )


def from_folder(folder):
    samples.write_folders(folder / "texts")
    tokenizer = stock.Tokenizer.from_folder(
        folder / "texts", stock.SpacyTokenizer("xx"), n_workers=0
    )
    blocks = stock.TextBlock(tokenizer, whole_vocab(tokenizer)), stock.CategoryBlock
    block = stock.DataBlock(blocks, get_items=stock.get_text_files, get_y=stock.parent_label)
    return block.dataloaders(folder / "texts", **LOADING)


def with_own_settings(folder):
    tok = stock.SpacyTokenizer("de", special_toks=[*stock.defaults.text_spec_tok, "<ort>"])
    rules = [zero_digits, *stock.defaults.text_proc_rules[:-1]]
    rules.append(partial(stock.lowercase, add_eos=True))
    return from_df(folder, ["title", "text"], backwards=True, tok=tok, rules=rules)


def mid_level(folder):
    rules = [drop_a_letter, *stock.defaults.text_proc_rules, drop_a_letter]
    tokenizer = stock.Tokenizer(stock.WordTokenizer("xx"), rules)
    steps = [tokenizer, stock.Numericalize(whole_vocab(tokenizer))], [has_dot, stock.Categorize()]
    datasets = stock.Datasets(list(TABLE.text), steps, splits=[range(40), range(40, 48)])
    return datasets.dataloaders(dl_type=stock.SortedDL, before_batch=stock.pad_input, **LOADING)


def has_dot(text):
    return "." in text


def with_subwords(folder):
    tok = stock.SubwordTokenizer(vocab_sz=300, cache_dir=folder / "pieces")
    tok.setup(list(TABLE.text), stock.defaults.text_proc_rules)
    return from_df(folder, tok=tok)


LOADERS = {
    "subwords": with_subwords,
    "two columns": partial(from_df, columns=["title", "text"]),
    "folder": from_folder,
    "own settings": with_own_settings,
    "mid-level with random rules": mid_level,
    "language model": lambda folder: from_df(folder, is_lm=True, tok=stock.SpacyTokenizer("xx")),
}


def learner(dls):
    if isinstance(dls.train, stock.LMDataLoader):
        config = {**stock.awd_lstm_lm_config, **samples.TINY_LSTM}
        return stock.language_model_learner(dls, stock.AWD_LSTM, config, pretrained=False)
    config = {**stock.awd_lstm_clas_config, **samples.TINY_LSTM}
    return stock.text_classifier_learner(dls, stock.AWD_LSTM, config=config, pretrained=False)


def new_items(folder):
    frame = pd.DataFrame({"title": "A title", "text": TEXTS})
    files = [folder / "new" / f"{i}.txt" for i in range(len(TEXTS))]
    return {
        "list": TEXTS,
        "array": np.array(TEXTS[-9:]),
        "series": frame.text[-9:],
        "frame": frame,
        "frame with lengths": frame[-9:].assign(text_length=range(9)),
        "frame without text": frame[["title"]],
        "rows": [frame.iloc[-5], frame.iloc[-4]],
        "missing text": ["A text", None],
        "lists of tokens": [["Two", "lines"], ["two", "lines"]],
        "files": files[-9:],
        "training files": sorted(folder.glob("texts/valid/*/*.txt"))[:9],
    }


def answers(learn, folder, routes=None):
    """What each of the `routes` to a prediction gives. By default, each that stock can take."""

    def shown(items):
        loader = learn.dls.test_dl(items)
        found = [[(type(part).__name__, part.tolist()) for part in batch] for batch in loader]
        return found, str(loader.show_batch(show=False)[2])

    def chances(items):
        return learn.get_preds(dl=learn.dls.test_dl(items))[0].tolist()

    work = {name: partial(shown, items) for name, items in new_items(folder).items()}
    if isinstance(learn, stock.LMLearner):
        work["predict"] = lambda: learn.predict("Two\n LINES", n_words=3, no_bar=True)
    else:
        work["predict"] = lambda: str(learn.predict("Two\n LINES", with_input=True))
        work["get_preds"] = partial(chances, TEXTS[-12:])
    found = {}
    for name in routes or work:
        stock.set_seed(0)
        refusals = () if routes else [Exception]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(*refusals):
            found[name] = work[name]()
    return found


def write(folder):
    folder = Path(folder)
    (folder / "new").mkdir()
    for i, text in enumerate(TEXTS):
        (folder / "new" / f"{i}.txt").write_bytes(text.encode())
    wanted = {}
    for name, make in LOADERS.items():
        stock.set_seed(0)
        learner(make(folder)).export(folder / f"{name}.pkl")
    for name in LOADERS:
        wanted[name] = answers(stock.load_learner(folder / f"{name}.pkl"), folder)
    assert "fastai_fasttok" not in sys.modules
    (folder / "answers.pkl").write_bytes(pickle.dumps(wanted))
