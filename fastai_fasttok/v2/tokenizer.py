"""`FastTokenizer` with fastai 2's rules as its default."""

from fastai_fasttok.core import tokenizer


class FastTokenizer(tokenizer.FastTokenizer):
    """The top-level `FastTokenizer`, except that it has fastai 2's rules by default."""

    __slots__ = ()
    _default_fastai = 2
