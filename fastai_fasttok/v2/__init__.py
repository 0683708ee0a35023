"""fastai 2. `from fastai_fasttok.v2 import *`, after `fastai.text.all`, replaces fastai's names.

"The fast path" cuts batches from flat arrays. Where the user's code rules that out, a loader falls
back to fastai's per-item code. A "step" is one transform of a `Pipeline`.

- The public names: blocks (with factory_kwargs), datablock, corpora (`test_dl`), tokenizing,
  numericalizing, loaders, functions, and exports (`speed_up`, with compiled_spacy).
- The transforms' parts: tok_and_rules, text_io, vocabulary, pickling.
- A dataset's items: rows, frame_views, lazy_lists, new_texts.
- The fast path: batches, streams (for language models), collating, row_order.
- When to fall back: overrides (patches and subclasses), getters (the user's functions).
- The rest: learners (for Hugging Face models), stock (for `fasttok verify`).
"""

# ruff: noqa: E402
from fastai_fasttok.checks import require_fastai

require_fastai(2)

from fastai_fasttok.training.hf_model import HFModel
from fastai_fasttok.v2 import learners
from fastai_fasttok.v2.blocks import TextBlock, TextDataLoaders
from fastai_fasttok.v2.datablock import DataBlock
from fastai_fasttok.v2.exports import speed_up
from fastai_fasttok.v2.functions import (
    parallel_tokenize,
    tokenize_csv,
    tokenize_df,
    tokenize_files,
    tokenize_folder,
    tokenize_texts,
)
from fastai_fasttok.v2.loaders import LMDataLoader, SortedDL
from fastai_fasttok.v2.numericalizing import Numericalize
from fastai_fasttok.v2.tokenizer import FastTokenizer
from fastai_fasttok.v2.tokenizing import Tokenizer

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
    "parallel_tokenize",
    "speed_up",
    "tokenize_csv",
    "tokenize_df",
    "tokenize_files",
    "tokenize_folder",
    "tokenize_texts",
]
