"""Does the work of a `Tokenizer` transform, this package's or fastai's, in compiled code."""

import contextlib
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.tokenizer import FastTokenizer, follow_attributes
from fastai_fasttok.engines.words.subwords import is_sentencepiece
from fastai_fasttok.errors import FastTokError, InputError, RuleError
from fastai_fasttok.recipe import name_of
from fastai_fasttok.texts import NO_MARKERS, Texts
from fastai_fasttok.v2.overrides import NoFastPath, kind_of
from fastai_fasttok.v2.row_order import Indices
from fastai_fasttok.v2.rows import corpus_rows, token_rows
from fastai_fasttok.v2.text_io import read_text
from fastai_fasttok.v2.tok_and_rules import build_tokenizer, plain_nlp, settings_of
from fastai_fasttok.v2.tokenizing import Tokenizer

from fastai.text import core

# For each of fastai's own transforms, its settings and the tokenizer that was built from them.
_built: WeakKeyDictionary[Any, tuple[list[Any], FastTokenizer]] = WeakKeyDictionary()


class CompiledTokenizer:
    """Gives the tokens that `step` gives. For fastai's transform, that includes all its quirks."""

    def __init__(self, step: Any, is_training: bool = False) -> None:
        self._step, self._is_ours, self._is_training = step, type(step) is Tokenizer, is_training
        self._pipeline = (step.fast_tokenizer if self._is_ours else _for_stock(step)).pipeline
        self.has_user_code = bool(self._pipeline.recipe.code)

    def __call__(self, item: Any) -> Any:
        if isinstance(item, core.L | list):
            if model := self._pipeline.vocabulary:
                _refuse_texts(item, model.itos)
            return item
        if kept := self._kept([item]):
            return token_rows(*kept)[0]
        if (text := self._text(item)) is not None:
            # Stock accepts whatever a rule returns, and lets its errors through.
            with contextlib.suppress(*() if self._is_ours else [RuleError]):
                texts = Texts.check([[text]], self._markers(text))
                return core.L(self._pipeline.to_lists(texts, 1)[0])
        return self._step(item)

    def together(self, items: list[Any]) -> tuple[TokenizedCorpus, Indices] | None:
        """A corpus and each item's row in it, or None if the items need a call each."""
        if found := corpus_rows(items) or self._kept(items):
            return found
        if self.has_user_code:
            return None
        texts = items if set(map(type, items)) == {str} else list(map(self._text, items))
        if None in texts:
            return None
        marks = self._is_ours and (self._step.markers.bos or self._step.markers.fields)
        if len(markers := set(map(self._markers, texts if marks else texts[:1]))) != 1:
            return None
        return self._pipeline.compute(Texts.check([texts], *markers)), np.arange(len(texts))

    def _kept(self, items: list[Any]) -> Any:
        return self._step.kept_rows(items, not self._is_training) if self._is_ours else None

    def _markers(self, text: Any) -> Any:
        return self._step.markers_for(text) if self._is_ours else NO_MARKERS

    def _text(self, item: Any) -> str | None:
        if not isinstance(item, Path):
            return str(item) if isinstance(item, str) else None
        if self._is_ours:
            return read_text(item, self._step.encoding)
        # For a training file, stock reads the tokens that it saved.
        is_saved = self._step.mode == "folder" and str(item).startswith(str(self._step.path))
        return None if is_saved else item.read_text()


def _refuse_texts(tokens: Any, itos: list[str]) -> None:
    """A list from a getter passes for tokens, so each of its texts would be one unknown token."""
    for token in tokens:
        if isinstance(token, str) and " " in token and token not in itos:
            raise InputError(
                f"A list is taken for tokens, but this one holds the text {token!r:.60}. For a "
                "pair of texts, use TextBlock.from_df([first_column, second_column], tok=...)."
            )


def _for_stock(step: Any) -> FastTokenizer:
    if kind_of(step) is not core.Tokenizer:
        raise NoFastPath(f"{name_of(step)} overrides fastai's methods")
    step.tok = tok = _pickles.current_tok(step.tok)
    if (known := _built.get(step)) and known[0] == settings_of(step):
        if isinstance(tok, FastTokenizer):
            follow_attributes(known[1], tok)
        return known[1]
    is_ours = isinstance(tok, FastTokenizer) and tok.pipeline.is_natural_language
    if not (is_ours or plain_nlp(tok) or is_sentencepiece(tok)):
        raise NoFastPath(f"{name_of(tok)} is not just spaCy's tokenizer or SentencePiece")
    try:
        tokenizer = build_tokenizer(tok, step.rules, [])  # stock runs no post-rules on new texts
    except FastTokError as error:
        raise NoFastPath(f"its settings were refused: {error}".rstrip(".")) from error
    _built[step] = settings_of(step), tokenizer
    return tokenizer
