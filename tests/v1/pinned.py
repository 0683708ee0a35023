"""What users of fastai 1 may have pickled. See tests/released.py."""

import io

import pandas as pd

from fastai_fasttok.v1 import FastTokenizer, databunch_from_corpus
from tests import released

from fastai.text import TextClasDataBunch, load_data

FRAME = pd.DataFrame({"label": [0, 1] * 2, "text": ["Do it!", "UNDONE, do it"] * 2}, dtype=object)


def from_df(tokenizer, **options):
    data = TextClasDataBunch.from_df(".", FRAME, FRAME, tokenizer=tokenizer, bs=2, **options)
    return data.label_list


def saved():
    file = io.BytesIO()
    from_df(FastTokenizer(lang="xx")).databunch(bs=2).save(file)
    return file.getvalue()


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
    "marked": (
        lambda: from_df(FastTokenizer(lang="xx"), mark_fields=True, include_eos=True),
        contents,
    ),
    "hugging-face": (lambda: from_df(released.small_model()), contents),
    "saved": (saved, lambda data: contents(load_data(".", io.BytesIO(data), bs=2).label_list)),
    "stored-corpus": (from_corpus, contents),
}
