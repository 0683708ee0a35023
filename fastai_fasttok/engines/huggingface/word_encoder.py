"""Encodes each distinct word once. Imported only where the compiled modules exist."""

import copy
from contextlib import AbstractContextManager, suppress

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.huggingface import _kernel
from fastai_fasttok.engines.huggingface.backend import Backend, version
from fastai_fasttok.engines.huggingface.characters import Characters
from fastai_fasttok.engines.huggingface.stages import Cuts, Stages
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Texts

# Safe bounds on the error in a sum of Unigram's scores, which tokenizers 0.2x keeps as doubles.
_SINGLE_PRECISION, _DOUBLE_PRECISION = 4e-6, 1e-10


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
        with self.cache.use() as (words, _), self._backend.naming_the_row(texts):
            scan = _kernel.WordScanner(words, self.model, self._punctuation, self._cuts)
            arrays = scan.run(
                texts.columns[0], self._declined_ids, self._enough_ids, self._from_end
            )
        return Encoded(*arrays, [])

    def _declined_ids(self, words: list[str]) -> tuple[Ids, Offsets]:
        return self._backend.ids(words)

    def details(self) -> list[tuple[str, str]]:
        model = f"compiled {type(self.model).__name__}, else " if self.model else ""
        return [("new words", f"{model}tokenizers")]


def compile_model(stages: Stages) -> _kernel.WordModel | None:
    """The compiled model that encodes this tokenizer's new words, if there is one."""
    model, lowercases = stages.model, stages.lowercases
    vocab, last = model["vocab"], stages.pre_tokenizers[-1]
    # A word that holds one of these is left to `tokenizers`.
    added = [*(token["content"] for token in stages.added_tokens), *stages.replaced_strings]
    alphabet = _kernel.Alphabet(Characters(stages))
    match stages.model_type, *(stage["type"] for stage in stages.pre_tokenizers):
        case "WordPiece", "BertPreTokenizer" if model["unk_token"] in vocab:
            prefix, longest = model["continuing_subword_prefix"], model["max_input_chars_per_word"]
            unk_id = vocab[model["unk_token"]]
            return _kernel.WordPiece(alphabet, added, lowercases, vocab, prefix, unk_id, longest)
        case "BPE", *_ if stages.splits_as_gpt2 or stages.llama_digits:
            if not any(map(model.get, ("continuing_subword_prefix", "end_of_word_suffix"))):
                adds_space, isolates = (
                    last.get("add_prefix_space", True),
                    len(stages.pre_tokenizers) > 1,
                )
                # `tokenizers` also accepts vocabularies too large to pack, and a "#version" line.
                with suppress(OverflowError, LookupError, ValueError):
                    return _kernel.ByteLevelBPE(
                        alphabet, added, model, adds_space, isolates, stages.llama_digits
                    )
        case ("Unigram", "Metaspace") | ("Unigram", "WhitespaceSplit", "Metaspace"):
            metaspace, drops = last["replacement"], stages.drops_whitespace
            scheme = last.get("prepend_scheme", "always")
            marks_all = scheme == "always" or (scheme == "first" and not drops)
            # `tokenizers` has special rules for a word that contains the unknown token's text.
            added += [vocab[model["unk_id"]][0]] if model.get("unk_id") is not None else []
            if marks_all and last.get("add_prefix_space", True) and not metaspace.isascii():
                precision = _DOUBLE_PRECISION if version().startswith("0.") else _SINGLE_PRECISION
                return _kernel.Unigram(
                    alphabet,
                    added,
                    lowercases,
                    model,
                    metaspace,
                    drops,
                    scheme == "first",
                    precision,
                )
    return None
