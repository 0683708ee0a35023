"""fastai 2. `from fastai_fasttok.v2 import *`, after `fastai.text.all`, replaces fastai's names."""

# ruff: noqa: E402
from fastai_fasttok import _pickles
from fastai_fasttok.checks import require_fastai

require_fastai(2)

from fastai_fasttok.training.hf_model import HFModel
from fastai_fasttok.v2 import learners, subwords
from fastai_fasttok.v2.blocks import TextBlock
from fastai_fasttok.v2.exports import speed_up
from fastai_fasttok.v2.factories import DataBlock, TextDataLoaders
from fastai_fasttok.v2.functions import (
    parallel_tokenize,
    tokenize_csv,
    tokenize_df,
    tokenize_files,
    tokenize_folder,
    tokenize_texts,
)
from fastai_fasttok.v2.lm_loader import LMDataLoader
from fastai_fasttok.v2.loaders import SortedDL
from fastai_fasttok.v2.numericalizing import Numericalize
from fastai_fasttok.v2.tokenizer import FastTokenizer
from fastai_fasttok.v2.tokenizing import Tokenizer

learners.install()
subwords.install()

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
_pickles.publish(globals())
