"""fastai's exact tokens, in seconds."""

from fastai_fasttok import old_paths
from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.errors import FastTokError, FastTokWarning
from fastai_fasttok.tokenizer import FastTokenizer
from fastai_fasttok.version import __version__ as __version__

old_paths.install()

__all__ = ["FastTokError", "FastTokWarning", "FastTokenizer", "TokenizedCorpus"]
