"""What users of fastai 2 may have pickled. See tests/released.py."""

import io
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import torch

from fastai_fasttok import v2
from tests import released
from tests.toy_models import ScoresTokens

from fastai.text import all as stock

TEXTS = ["Do it!\n now", "UNDONE, do it"] * 4
FRAME = pd.DataFrame({"text": TEXTS, "title": TEXTS[::-1], "label": [*"aabb"] * 2}, dtype=object)
FRAME["valid"] = [False] * 4 + [True] * 4
OPTIONS = {"bs": 2, "seq_len": 4, "num_workers": 0}


def from_df(tok=None, text_col="text", **options):
    tok = tok or v2.FastTokenizer(lang="xx")
    columns = {"text_col": text_col, "label_col": "label", "valid_col": "valid"}
    return v2.TextDataLoaders.from_df(FRAME, tok=tok, **columns, **OPTIONS, **options)


def with_a_batch_tokenizer_and_a_post_rule():
    stock.defaults.text_postproc_rules.append(str.upper)
    try:
        return from_df(stock.BaseTokenizer())
    finally:
        stock.defaults.text_postproc_rules.pop()


def from_corpus():
    corpus = v2.FastTokenizer(lang="xx", fastai=2).encode(TEXTS)
    options = {"is_lm": True, "valid_pct": 0.5, "seed": 1, "min_freq": 1, "bs": 1}
    return v2.TextDataLoaders.from_corpus(corpus, **options)


def contents(dls):
    batches = [[part.tolist() for part in batch] for batch in dls.valid]
    new = dls.test_dl(["Do it,\n good café"])
    return [
        list(dls.numericalize.vocab),
        [list(cell) for cell in dls.valid_ds.items["text"]],
        batches,
        new.dataset[0][0].tolist(),
        str(dls.valid_ds.decode(dls.valid_ds[0])),
        dls.tok.process_text("Do it") if hasattr(dls.tok, "pipeline") else type(dls.tok).__name__,
    ]


def from_block(block):
    block = stock.DataBlock(
        block, get_x=stock.ColReader("text"), splitter=stock.ColSplitter("valid")
    )
    return contents(block.dataloaders(FRAME, **OPTIONS))


class SumsOfInputs(torch.nn.Module):
    """In place of a transformers model, whose own pickles don't outlast its releases."""

    def forward(self, **inputs):
        return SimpleNamespace(logits=torch.stack([each.sum(1) for each in inputs.values()], 1))


def sums(model_and_callback):
    return model_and_callback[0](torch.tensor([[1, 8, 2, 7, 2], [3, 3, 1, 8, 2]])).tolist()


def our_callback(name):
    """One of the callbacks that a learner of an `HFModel` gets."""
    tok = released.small_model()
    learn = stock.TextLearner(from_df(tok), v2.HFModel(ScoresTokens(), tok))
    return type(getattr(learn, name))()


def exported():
    tok = released.small_model()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "export.pkl")
        stock.Learner(from_df(tok), v2.HFModel(ScoresTokens(), tok)).export(file)
        return file.read_bytes()


def predictions(export):
    learn = stock.load_learner(io.BytesIO(export))
    learn.create_opt()
    return learn.get_preds(dl=learn.dls.test_dl(TEXTS[:2]), act=stock.noop)[0].tolist()


def data_block():
    text = v2.TextBlock.from_df("text", tok=v2.FastTokenizer(lang="xx"))
    readers = {"get_x": stock.ColReader("text"), "get_y": stock.ColReader("label")}
    return v2.DataBlock((text, stock.CategoryBlock), **readers)


def split_and_load(block):
    block.splitter = stock.ColSplitter("valid")  # which can't be pickled
    return contents(block.dataloaders(FRAME, **OPTIONS))


def label_of(row):
    return row.label.upper()


def with_own_getter():
    block = data_block()
    block.getters[1], block.splitter = label_of, stock.ColSplitter("valid")
    dls = block.dataloaders(FRAME, **OPTIONS)
    list(dls.valid)
    return dls


def sped_up():
    """Around our tokenizer, since a pickle of spaCy's doesn't outlast spaCy's releases."""
    tokenizer = stock.Tokenizer(v2.FastTokenizer(lang="xx"))
    datasets = stock.Datasets(TEXTS, [[tokenizer, stock.Numericalize(min_freq=1)]])
    dls = datasets.dataloaders(dl_type=stock.LMDataLoader, **OPTIONS)
    return v2.speed_up(stock.Learner(dls, torch.nn.Linear(1, 1), loss_func=stock.mse)).dls.tok


def first_parts(loader):
    return [batch[0].tolist() for batch in loader]


def weighted():
    block = data_block()
    block.splitter = stock.ColSplitter("valid")
    return block.weighted_dataloaders(FRAME, range(1, 9), bs=2, num_workers=0).valid


CASES = {
    "weighted": (weighted, first_parts),
    "sped-up": (sped_up, lambda tok: list(map(list, tok(TEXTS[:2])))),
    "export": (exported, predictions),
    "data-block": (data_block, split_and_load),
    "default-callback": (lambda: our_callback("adapt_learner"), lambda callback: callback.name),
    "prompts": (lambda: from_df(is_lm=True).test_dl(TEXTS), first_parts),
    "model": (
        lambda: [
            v2.HFModel(SumsOfInputs(), released.small_model()),
            our_callback("no_activations"),
        ],
        sums,
    ),
    "classifier": (lambda: from_df(text_col=["title", "text"]), contents),
    "language-model": (lambda: from_df(is_lm=True, backwards=True), contents),
    "hugging-face": (lambda: from_df(released.small_model()), contents),
    "own-code": (with_a_batch_tokenizer_and_a_post_rule, contents),
    "own-getter": (with_own_getter, contents),
    "stored-corpus": (from_corpus, contents),
    "block": (
        lambda: v2.TextBlock.from_df("text", is_lm=True, tok=v2.FastTokenizer(lang="xx")),
        from_block,
    ),
    "test-loader": (
        lambda: from_df().test_dl(FRAME),
        lambda loader: [list(loader.items.text), first_parts(loader)],
    ),
    "loaders": (lambda: v2.TextDataLoaders(*from_df().loaders, device="cpu"), contents),
}
