"""The API for fastai 1. Import it before fastai: it repairs fastai for today's libraries."""

from fastai_fasttok import _pickles
from fastai_fasttok.v1.repairs import import_repaired_fastai

import_repaired_fastai()

from fastai_fasttok.core.tokenizer import FastTokenizer  # noqa: E402
from fastai_fasttok.training.hf_model import HFModel  # noqa: E402
from fastai_fasttok.v1 import hooks  # noqa: E402
from fastai_fasttok.v1.bunches import databunch_from_corpus  # noqa: E402
from fastai_fasttok.v1.exports import speed_up  # noqa: E402
from fastai_fasttok.v1.processor import FastProcessor  # noqa: E402

hooks.install()

__all__ = ["FastProcessor", "FastTokenizer", "HFModel", "databunch_from_corpus", "speed_up"]
_pickles.publish(globals())
