"""fastai 1. Importing this repairs fastai for today's libraries, so import it first."""

from fastai_fasttok.v1.repairs import import_repaired_fastai

import_repaired_fastai()

from fastai_fasttok.adapters.models import HFModel  # noqa: E402
from fastai_fasttok.tokenizer import FastTokenizer  # noqa: E402
from fastai_fasttok.v1 import hooks  # noqa: E402
from fastai_fasttok.v1.bunches import databunch_from_corpus  # noqa: E402
from fastai_fasttok.v1.processor import FastProcessor  # noqa: E402

hooks.install()

__all__ = ["FastProcessor", "FastTokenizer", "HFModel", "databunch_from_corpus"]
