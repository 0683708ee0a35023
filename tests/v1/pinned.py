"""What users of fastai 1 may have pickled. See tests/released.py."""

import io
from types import SimpleNamespace

import pandas as pd
import torch

from fastai_fasttok.v1 import FastTokenizer, HFModel, databunch_from_corpus, speed_up
from tests import released
from tests.toy_models import ScoresTokens

from fastai.text import Learner, TextClasDataBunch, TextList, Tokenizer, load_data, load_learner

FRAME = pd.DataFrame({"label": [0, 1] * 2, "text": ["Do it!", "UNDONE, do it"] * 2}, dtype=object)


def from_df(tokenizer, **options):
    data = TextClasDataBunch.from_df(".", FRAME, FRAME, tokenizer=tokenizer, bs=2, **options)
    return data.label_list


def saved():
    file, data = io.BytesIO(), from_df(FastTokenizer(lang="xx")).databunch(bs=2)
    assert len(data.valid_ds.x.items) == 4  # rows that have been read are stored in another form
    data.save(file)
    return file.getvalue()


def with_an_unknown_label():
    """The labels keep a reference to the texts from before that row was dropped."""
    frame = FRAME.astype({"text": "string[python]"})
    frames = frame, frame.assign(label=[0, 1, 1, 7])
    data = TextClasDataBunch.from_df(".", *frames, tokenizer=FastTokenizer(lang="xx"), bs=2)
    for texts in (data.train_ds.x, data.valid_ds.x, data.valid_ds.y.x):
        texts.inner_df = None  # its form depends on the version of pandas
    return data.label_list


def sampler():
    frame = FRAME.assign(text=["a", "a b c d", "a b", "a b c"])
    data = TextClasDataBunch.from_df(".", frame, frame, tokenizer=FastTokenizer(str.split), bs=4)
    return data.train_dl.sampler


class CountsTokens(torch.nn.Module):
    def forward(self, attention_mask, **_):
        return SimpleNamespace(logits=attention_mask.sum(dim=1))


def exported():
    file, tokenizer = io.BytesIO(), released.small_model()
    Learner(from_df(tokenizer).databunch(bs=2), HFModel(ScoresTokens(), tokenizer)).export(file)
    return file.getvalue()


def predictions(export):
    learn = load_learner(".", io.BytesIO(export))
    return [round(float(learn.predict(text)[2][0]), 4) for text in FRAME.text]


def sped_up():
    """What `export` pickles of a learner's data, after `speed_up`."""
    frame = FRAME.astype(object)
    tokenizer = Tokenizer(lang="xx", n_cpus=1)
    data = TextClasDataBunch.from_df(".", frame, frame, tokenizer=tokenizer, bs=2)
    return speed_up(Learner(data, torch.nn.Linear(1, 1))).data.valid_ds.get_state()["x_proc"]


def new_ids(processors):
    texts = TextList(["Do it, good café"], processor=processors).process()
    return [texts.vocab.itos, [row.tolist() for row in texts.items]]


def from_corpus():
    corpus = released.stored_corpus()
    return databunch_from_corpus(".", corpus, corpus, "label", min_freq=1, bs=2).label_list


def contents(lists):
    """`data.save` pickles these lists, and `load_data` makes a bunch of them again."""
    data = lists.databunch(bs=2, num_workers=0)
    new = data.one_item("Do it, good café")[0]
    batches = [[part.tolist() for part in batch] for batch in data.valid_dl]
    return [data.vocab.itos, batches, new.tolist(), data.vocab.textify(new[0])]


CASES = {
    "sped-up": (sped_up, new_ids),
    "marked": (
        lambda: from_df(FastTokenizer(lang="xx"), mark_fields=True, include_eos=True),
        contents,
    ),
    "hugging-face": (lambda: from_df(released.small_model()), contents),
    "saved": (saved, lambda data: contents(load_data(".", io.BytesIO(data), bs=2).label_list)),
    "unknown-label": (with_an_unknown_label, contents),
    "sampler": (sampler, lambda sampler: list(map(int, sampler))),
    "model": (
        lambda: HFModel(CountsTokens(), released.small_model()),
        lambda model: model(torch.tensor([[3, 3, 1, 5, 2]])).tolist(),
    ),
    "export": (exported, predictions),
    "stored-corpus": (from_corpus, contents),
}
