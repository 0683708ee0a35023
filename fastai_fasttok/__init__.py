"""fastai's exact tokens, in seconds."""

from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.errors import FastTokError, FastTokWarning
from fastai_fasttok.tokenizer import FastTokenizer

__all__ = ["FastTokError", "FastTokWarning", "FastTokenizer", "TokenizedCorpus"]
__version__ = "0.1.0"
