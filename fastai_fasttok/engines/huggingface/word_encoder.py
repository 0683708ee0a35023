"""Encodes each distinct word once. Imported only where the compiled modules exist."""

import contextlib
from contextlib import AbstractContextManager

from fastai_fasttok.engines.base import COMPILED_CHUNK_SIZE, Encoded, Engine
from fastai_fasttok.engines.huggingface import _kernel
from fastai_fasttok.engines.huggingface.backend import Backend, version
from fastai_fasttok.engines.huggingface.characters import Characters
from fastai_fasttok.engines.huggingface.stages import Cuts, Stages
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Texts

# Safe bounds on the error in a sum of Unigram's scores, which tokenizers 0.2x keeps as doubles.
_SINGLE_PRECISION, _DOUBLE_PRECISION = 4e-6, 1e-10


class WordEncoder(Engine):
    """Gives one column's bare ids, without boundary tokens or truncation."""

    name = "Hugging Face words"
    reason = "its words encode independently"
    concurrency = "threads"
    chunk_size = COMPILED_CHUNK_SIZE

    def __init__(self, stages: Stages, cuts: Cuts, backend: Backend) -> None:
        self.cache = WordCache()
        self.model = _compiled_model(stages)
        self._cuts = cuts
        self._backend = backend
        if self.model is None:
            backend.load()

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        return self.cache.expecting(characters, with_tokens=False)

    def encode(self, texts: Texts) -> Encoded:
        with self.cache.use() as (words, _), self._backend.naming_the_row(texts):
            scan = _kernel.WordScanner(words, self.model, *self._cuts)
            return Encoded(*scan.run(texts.columns[0], self._backend.ids), [])

    def details(self) -> list[tuple[str, str]]:
        model = f"compiled {type(self.model).__name__}, else " if self.model else ""
        return [("new words", f"{model}the library")]


def _compiled_model(stages: Stages) -> _kernel.WordModel | None:
    model, lowercases = stages.model, stages.lowercases
    vocab, last = model["vocab"], stages.splitters[-1]
    added = [token["content"] for token in stages.added_tokens]
    alphabet = _kernel.Alphabet(Characters(stages))
    match stages.model_type, *(stage["type"] for stage in stages.splitters):
        case "WordPiece", "BertPreTokenizer" if model["unk_token"] in vocab:
            prefix, longest = model["continuing_subword_prefix"], model["max_input_chars_per_word"]
            unk_id = vocab[model["unk_token"]]
            return _kernel.WordPiece(alphabet, added, lowercases, vocab, prefix, unk_id, longest)
        case "BPE", *_ if stages.splits_as_gpt2 or stages.llama_digits:
            if not any(map(model.get, ("continuing_subword_prefix", "end_of_word_suffix"))):
                adds_space, isolates = last.get("add_prefix_space", True), len(stages.splitters) > 1
                # The library also takes vocabularies too large to pack, and a "#version" line.
                with contextlib.suppress(OverflowError, LookupError, ValueError):
                    return _kernel.BytePairs(
                        alphabet, added, model, adds_space, isolates, stages.llama_digits
                    )
        case ("Unigram", "Metaspace") | ("Unigram", "WhitespaceSplit", "Metaspace"):
            mark, drops = last["replacement"], stages.drops_whitespace
            scheme = last.get("prepend_scheme", "always")
            marks_all = scheme == "always" or (scheme == "first" and not drops)
            # The library has rules of its own for a word that spells the unknown token.
            added += [vocab[model["unk_id"]][0]] if model.get("unk_id") is not None else []
            if marks_all and last.get("add_prefix_space", True) and not mark.isascii():
                precision = _DOUBLE_PRECISION if version().startswith("0.") else _SINGLE_PRECISION
                return _kernel.Unigram(
                    alphabet, added, lowercases, model, mark, drops, scheme == "first", precision
                )
    return None
