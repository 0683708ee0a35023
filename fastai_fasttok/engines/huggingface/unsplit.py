"""Puts Llama 2's kind of BPE, which merges over a whole text, through the word cache.

A text can be cut between two characters that no merge joins, and SentencePiece trains no merge
that joins a word to the space after it. The one thing that a word's ids then depend on is whether
it starts the text, which may gain a space. So the scanner marks a text's first word.
"""

from string import ascii_letters, digits, punctuation
from typing import NamedTuple

import numpy as np

from fastai_fasttok.engines.huggingface import _kernel
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.stages import (
    METASPACE,
    Cuts,
    NotSplittable,
    PunctuationRule,
    Stage,
    Stages,
    is_fragile,
)
from fastai_fasttok.engines.huggingface.vocabulary import Tokens
from fastai_fasttok.engines.huggingface.word_encoder import SoughtTexts, WordEncoder, sought_texts
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of

# A noncharacter. It has no token, so nothing merges with it.
_EARLIER_TEXT = "\ufdd0"
_ALPHANUMERIC, _PUNCTUATION = (ascii_letters + digits).encode(), punctuation.encode()


class AddedSpaces(NamedTuple):
    """Where the tokenizer puts a space into a text."""

    at_start: bool
    after_tokens: bool
    # Whether it does so even where there is a space already.
    before_spaces: bool


class UnsplitEncoder(WordEncoder):
    """Raises `NotSplittable` unless the merges and the added tokens stay within words."""

    def __init__(self, stages: Stages, tokens: Tokens, backend: Backend) -> None:
        spaces = _added_spaces(stages)
        added = [token | {"content": _sought_text(token, stages)} for token in stages.added_tokens]
        model = _compile(stages, sought_texts(added, stages, tokens, backend), spaces)
        # Gemma has one token that spans a space, ">▁</".
        joined = model.joins(bytes(range(33, 256)), b" ")
        if not set(joined) <= set(_PUNCTUATION):
            raise NotSplittable("some of its tokens span words")
        # The text after an added token may gain a space too, or lose its spaces.
        ends = [token["content"] for token in added if spaces.after_tokens or token.get("rstrip")]
        joined += b"".join(text.encode()[-1:] for text in [METASPACE, *ends])
        rule = None
        if not model.joins(_ALPHANUMERIC, _PUNCTUATION):
            cuts_after = not model.joins(_PUNCTUATION.replace(b"'", b""), _ALPHANUMERIC)
            rule = PunctuationRule(cuts_after, [t["content"] for t in added if is_fragile(t)])
        at_breaks = not model.joins(bytes(range(33, 256)), b"\t\n\r")
        super().__init__(model, Cuts(at_breaks, False, rule, bytes(set(joined)), True), backend)

    def _declined_ids(self, words: list[str]) -> tuple[Ids, Offsets]:
        """A later word is put after a character, so that `tokenizers` adds no space to it."""
        is_later = [word[0] != _kernel.START_MARK for word in words]
        texts = [
            _EARLIER_TEXT + w if later else w[1:] for w, later in zip(words, is_later, strict=True)
        ]
        ids, offsets = self._backend.ids(texts)
        extra = len(self._backend.ids_of(_EARLIER_TEXT))
        dropped = offsets[:-1][is_later, None] + np.arange(extra)
        return np.delete(ids, dropped.ravel()), offsets - extra * offsets_of(is_later)


def _compile(stages: Stages, sought: SoughtTexts, spaces: AddedSpaces) -> _kernel.CharacterBPE:
    model = stages.model
    sought.declined.append(METASPACE)
    options = ("dropout", "ignore_merges", "continuing_subword_prefix", "end_of_word_suffix")
    for option in filter(model.get, options):
        raise NotSplittable(f"it doesn't split texts into words, and its BPE has {option}")
    # Without tokens for bytes, unknown characters are fused or dropped, across any cut.
    if not model.get("byte_fallback") or _EARLIER_TEXT in model["vocab"]:
        raise NotSplittable("it doesn't split texts into words, and has no byte fallback")
    try:
        return _kernel.CharacterBPE(stages, sought, spaces)
    except (OverflowError, LookupError, ValueError) as error:
        raise NotSplittable(f"its vocabulary or merges are unusual ({error})") from error


def _added_spaces(stages: Stages) -> AddedSpaces:
    if any(stage["type"] == "Prepend" for stage in stages.normalizers):
        return AddedSpaces(True, True, True)
    for stage in stages.pre_tokenizers:
        if stage["type"] == "Metaspace" and stage.get("add_prefix_space", True):
            scheme = stage.get("prepend_scheme", "always")
            return AddedSpaces(scheme != "never", scheme == "always", False)
    return AddedSpaces(False, False, False)


def _sought_text(token: Stage, stages: Stages) -> str:
    """What a word is sure to hold if this added token is found in it."""
    text: str = token["content"]
    if stages.normalizers and token.get("normalized", True):
        text = text.replace(METASPACE, " ").lstrip(" ")
    # U+FFFD also stands for a lone surrogate.
    is_hidden = not text or "\ufffd" in text or _EARLIER_TEXT in text
    if is_hidden or token.get("single_word") or any(map(str.isspace, text.lstrip())):
        raise NotSplittable(f"its added token {token['content']!r} may reach across words")
    return text
