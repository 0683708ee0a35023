"""fastai's exact tokens, in seconds."""

from fastai_fasttok import _pickles  # first, so that it sees every later import
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import FastTokError, FastTokWarning
from fastai_fasttok.version import __version__ as __version__

__all__ = ["FastTokError", "FastTokWarning", "FastTokenizer", "TokenizedCorpus"]
_pickles.publish(globals())
