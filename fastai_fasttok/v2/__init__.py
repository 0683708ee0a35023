"""fastai 2. Import these after `fastai.text.all`, in place of its own."""

from fastai_fasttok.adapters.generation import require_fastai

require_fastai(2)

from fastai_fasttok.adapters.models import HFModel  # noqa: E402
from fastai_fasttok.tokenizer import FastTokenizer  # noqa: E402
from fastai_fasttok.v2 import learners  # noqa: E402
from fastai_fasttok.v2.blocks import TextBlock, TextDataLoaders  # noqa: E402
from fastai_fasttok.v2.datablock import DataBlock  # noqa: E402
from fastai_fasttok.v2.frames import tokenize_df  # noqa: E402
from fastai_fasttok.v2.loaders import LMDataLoader, SortedDL  # noqa: E402
from fastai_fasttok.v2.transforms import Numericalize, Tokenizer  # noqa: E402

learners.install()

__all__ = [
    "DataBlock",
    "FastTokenizer",
    "HFModel",
    "LMDataLoader",
    "Numericalize",
    "SortedDL",
    "TextBlock",
    "TextDataLoaders",
    "Tokenizer",
    "tokenize_df",
]
