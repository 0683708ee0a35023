"""Encodes each distinct word once. Imported only where the compiled modules exist."""

import copy
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.huggingface import _kernel
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.partial_models import PartialModels
from fastai_fasttok.engines.huggingface.stages import Cuts, Stage, Stages
from fastai_fasttok.engines.huggingface.vocabulary import Tokens
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Texts


class SoughtTexts(NamedTuple):
    """What a compiled model looks for in a word before it encodes the word."""

    # The ids of the added tokens that are found just as they are written.
    plain_tokens: dict[str, int]
    # A word that holds one of these, such as any other added token, is left to `tokenizers`.
    declined: list[str]


class WordEncoder(Engine):
    """Gives one column's ids, without special tokens or truncation."""

    name = "Hugging Face words"
    reason = "its words encode independently"
    concurrency = "threads"

    def __init__(self, model: _kernel.WordModel | None, cuts: Cuts, backend: Backend) -> None:
        self.cache = WordCache()
        self.model, self._cuts, self._backend = model, cuts, backend
        self._punctuation = _kernel.PunctuationCuts(*cuts.punctuation) if cuts.punctuation else None
        self._enough_ids, self._from_end = 0, False
        if self.model is None:
            backend.load()

    def limit_cache(self, max_bytes: int) -> None:
        self.cache = WordCache(max_bytes)

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        return self.cache.expecting(characters, with_tokens=False)

    def stopping_after(self, ids: int, side: str) -> Engine:
        encoder = copy.copy(self)
        encoder._enough_ids, encoder._from_end = min(ids, 1 << 31), side == "left"  # noqa: SLF001
        return encoder

    def encode(self, texts: Texts) -> Encoded:
        arrays = self._scan(texts, self._enough_ids) or self._scan(texts, 0)
        assert arrays is not None
        return Encoded(*arrays, [])

    def _scan(self, texts: Texts, enough: int) -> tuple[Ids, Offsets] | None:
        with self.cache.use() as (words, _), self._backend.naming_the_row(texts):
            scanner = _kernel.WordScanner(words, self.model, self._punctuation, self._cuts)
            return scanner.run(texts.columns[0], self._declined_ids, enough, self._from_end)

    def _declined_ids(self, words: list[str]) -> tuple[Ids, Offsets]:
        return self._backend.ids(words)

    def details(self) -> list[tuple[str, str]]:
        model = f"compiled {type(self.model).__name__}, else " if self.model else ""
        return [("new words", f"{model}tokenizers")]


def sought_texts(
    added: list[Stage], stages: Stages, tokens: Tokens, backend: Backend
) -> SoughtTexts:
    """Sort the `added` tokens into those that a compiled model finds, and those it declines."""
    flags = ["lstrip", "rstrip", "single_word", "control"]
    flags += ["special"] if backend.splits_special_tokens else []
    # `tokenizers` seeks "normalized" tokens in a second pass, which may be its only one.
    has_one_pass = not stages.normalizers and all(token.get("normalized") for token in added)
    declined = [
        token["content"]
        for token in added
        if any(map(token.get, flags))
        or (token.get("normalized", True) and not has_one_pass)
        # In a word, these may stand for a lone surrogate and for the start of the text.
        or any(character in token["content"] for character in ("\ufffd", _kernel.START_MARK))
    ]
    ids = {token.content: number for number, token in tokens.added.items()}
    plain = {token["content"] for token in added}.difference(declined).intersection(ids)
    return SoughtTexts({text: ids[text] for text in plain}, [*declined, *stages.replaced_strings])


def compile_model(stages: Stages, tokens: Tokens, backend: Backend) -> _kernel.WordModel | None:
    """The compiled model that encodes this tokenizer's new words, if there is one."""
    model, last = stages.model, stages.last_pre_tokenizer
    sought = sought_texts(stages.added_tokens, stages, tokens, backend)
    match stages.model_type, *(stage["type"] for stage in stages.pre_tokenizers):
        case "WordPiece", "BertPreTokenizer" if model["unk_token"] in model["vocab"]:
            return _kernel.WordPiece(stages, sought)
        case "BPE", *_ if stages.splits_as_gpt2 or stages.llama_digits:
            if not any(map(model.get, ("continuing_subword_prefix", "end_of_word_suffix"))):
                # `tokenizers` also accepts vocabularies too large to pack, and a "#version" line.
                with suppress(OverflowError, LookupError, ValueError):
                    return _kernel.ByteLevelBPE(stages, sought)
        case ("Unigram", "Metaspace") | ("Unigram", "WhitespaceSplit", "Metaspace"):
            scheme = last.get("prepend_scheme", "always")
            marks_all = scheme == "always" or (scheme == "first" and not stages.drops_whitespace)
            if model.get("unk_id") is not None:
                # `tokenizers` has special rules for a word that contains the unknown token's text.
                sought.declined.append(model["vocab"][model["unk_id"]][0])
            adds_mark = marks_all and last.get("add_prefix_space", True)
            if adds_mark and not last["replacement"].isascii():
                unigram = _kernel.Unigram(stages, sought)
                backend.stand_in = PartialModels(backend, unigram, stages, tokens).for_texts
                return unigram
    return None
