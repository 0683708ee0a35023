"""`TextBlock`, with fastai's signatures."""

from pathlib import Path
from typing import Any

from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.v2.lm_loader import LMDataLoader
from fastai_fasttok.v2.loaders import SortedDL
from fastai_fasttok.v2.numericalizing import Numericalize
from fastai_fasttok.v2.tokenizing import Tokenizer
from fastai_fasttok.vocabularies import Vocabulary

from fastai.data.block import TransformBlock
from fastai.text import core, data


class TextBlock(data.TextBlock):  # type: ignore[misc]
    """A `TransformBlock` that tokenizes and numericalizes texts, as fastai's `TextBlock` does.

    `tok_tfm` is a `Tokenizer` transform or a `FastTokenizer`. A Hugging Face tokenizer brings its
    model's vocabulary and padding. `kwargs` are `min_freq`, `max_vocab` and `special_toks`.
    """

    def __init__(
        self,
        tok_tfm: Any,
        vocab: Any = None,
        is_lm: bool = False,
        seq_len: int = 72,
        backwards: bool = False,
        **kwargs: Any,
    ) -> None:
        if isinstance(tok_tfm, FastTokenizer):
            tok_tfm = Tokenizer(tok_tfm, mode="df")  # so that the post-rules run
            tok_tfm.mode = None
        numericalize, model = Numericalize(vocab, **kwargs), None
        if isinstance(tok_tfm, Tokenizer):
            pipeline = tok_tfm.fast_tokenizer.pipeline
            if model := pipeline.vocabulary:
                pipeline.check_vocab(vocab, numericalize.max_vocab, numericalize.min_freq)
            if is_lm:
                tok_tfm.separate_rows()
        if vocab is not None and not model:
            Vocabulary(numericalize).unknown_id()  # without one, unknown words become another word
        steps = [tok_tfm, numericalize]
        padding = None if is_lm else _padding(model, numericalize, seq_len)
        TransformBlock.__init__(
            self,
            type_tfms=[*steps, data.reverse_text] if backwards else steps,
            dl_type=LMDataLoader if is_lm else SortedDL,
            dls_kwargs={"seq_len": seq_len} if is_lm else {"before_batch": padding},
        )

    @classmethod
    def from_df(
        cls,
        text_cols: Any,
        vocab: Any = None,
        is_lm: bool = False,
        seq_len: int = 72,
        backwards: bool = False,
        min_freq: int = 3,
        max_vocab: int = 60000,
        **kwargs: Any,
    ) -> "TextBlock":
        """A block for the `text_cols` of a DataFrame. `kwargs` go to `Tokenizer.from_df`."""
        tokenizer = Tokenizer.from_df(text_cols, **kwargs)
        options = {"vocab": vocab, "is_lm": is_lm, "seq_len": seq_len, "backwards": backwards}
        return cls(tokenizer, **options, min_freq=min_freq, max_vocab=max_vocab)

    @classmethod
    def from_folder(
        cls,
        path: str | Path,
        vocab: Any = None,
        is_lm: bool = False,
        seq_len: int = 72,
        backwards: bool = False,
        min_freq: int = 3,
        max_vocab: int = 60000,
        **kwargs: Any,
    ) -> "TextBlock":
        """A block for the text files in `path`. `kwargs` go to `Tokenizer.from_folder`."""
        if is_lm and kwargs.get("include_eos") is None and kwargs.get("tok") is not None:
            needs_end = Tokenizer(kwargs["tok"], []).fast_tokenizer.pipeline.needs_end_token
            kwargs["include_eos"] = needs_end or None
        tokenizer = Tokenizer.from_folder(path, **kwargs)
        options = {"vocab": vocab, "is_lm": is_lm, "seq_len": seq_len, "backwards": backwards}
        return cls(tokenizer, **options, min_freq=min_freq, max_vocab=max_vocab)


def _padding(model: ModelVocabulary | None, step: Numericalize, seq_len: int) -> Any:
    if model:
        # With chunks of one token, all the padding goes on the side that the model expects.
        return data.Pad_Chunk(model.pad_id, model.pad_first, seq_len=1)
    specials = core.defaults.text_spec_tok if step.special_toks is None else step.special_toks
    tokens = list(specials if step.vocab is None else step.vocab)
    return data.Pad_Chunk(Vocabulary(tokens).pad_id(), seq_len=seq_len)
