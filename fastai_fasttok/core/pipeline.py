"""Runs a recipe's engine over texts, and decides which rules, markers and vocabulary apply."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastai_fasttok.core.corpus import TokenizedCorpus, with_origin
from fastai_fasttok.core.id_output import build_arrays, is_one_short_text
from fastai_fasttok.core.jobs import open_job
from fastai_fasttok.core.numbering import Numbering
from fastai_fasttok.core.processes import available_cpus
from fastai_fasttok.engines import build_engine, rules
from fastai_fasttok.engines.base import BuiltRecipe
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.engines.rules import STAGES, Rule
from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.native.id_arrays import Ids, Offsets, to_strings, translated
from fastai_fasttok.native.itos import BorrowedTokens
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.vocabularies import Vocabulary

# These texts are valid Python tokens too, so that CuBERT's engine doesn't warn about them.
_WARM_UP = ("Warming up.", "A (second) TEXT, with new words: sloooow &amp; e.g. a.com/b", "Café")


@dataclass(frozen=True, eq=False)
class EncodingPipeline(BuiltRecipe):
    # The indices in "pre_rules" and "post_rules" of fastai's default rules, not the user's.
    fastai_rules: Mapping[str, range] = field(default_factory=dict)
    # Whether the rules were chosen for fastai 2, so that it must add none of its own as `tok=`.
    has_all_rules: bool = False
    n_cpus: int | None = None
    cache_dir: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.fastai == 2 and not self.vocabulary and self.recipe.rules_version != 2:
            object.__setattr__(self, "recipe", replace(self.recipe, fastai=2))

    @classmethod
    def of(cls, recipe: Recipe, **fields: Any) -> EncodingPipeline:
        pipeline = cls(recipe, build_engine(recipe), **fields)
        # The first calls pay for page faults and lazy set-up. Do that now, not in a prediction.
        for text in () if recipe.code else _WARM_UP:
            with contextlib.suppress(InputError):  # an engine may refuse the text
                pipeline.one_row(Texts.check([[text]]))
        return pipeline

    @classmethod
    def recovered(cls, recipe: Recipe) -> EncodingPipeline:
        """The pipeline for a recipe that was stored without its tokenizer, as in a corpus."""
        fastai = recipe.fastai_version
        stock = {stage: rules.stock(fastai, stage) for stage in STAGES}
        spans = rules.spans_of(stock, {stage: rules.of(recipe, stage) for stage in STAGES})
        return cls.of(recipe, fastai=fastai, fastai_rules=spans, has_all_rules=fastai == 2)

    def with_recipe(self, recipe: Recipe) -> EncodingPipeline:
        if recipe == self.recipe and all(map(operator.is_, recipe.code, self.recipe.code)):
            return self
        return replace(self, recipe=recipe, engine=EncodingPipeline.of(recipe).engine)

    @property
    def cores(self) -> int:
        return available_cpus() if self.n_cpus is None else self.n_cpus

    @property
    def needs_end_token(self) -> bool:
        """Whether a language model's rows would run together without `include_eos`, as GPT-2's."""
        return isinstance(self.engine, ModelEngine) and not self.engine.special_tokens(1).added

    @property
    def protected(self) -> list[str]:
        return list(self.recipe.settings.get("protect", ()))

    def within_fastai_2(self, **given: Sequence[Rule] | None) -> EncodingPipeline:
        """A copy for use as fastai 2's `tok`. The `given` rules replace fastai's default rules.

        A stage that is None in `given` gets fastai 2's defaults.
        """
        lists, spans = {}, {}
        for stage in STAGES:
            own, outer = rules.of(self.recipe, stage), given[stage]
            span = self.fastai_rules.get(stage)
            has_no_defaults = span is None and self.is_natural_language
            if self.owns(stage):
                if outer:
                    raise InputError(
                        "This tokenizer has fastai 2's rules already. Leave rules= out, and edit "
                        f"its {stage} instead."
                    )
                continue
            if outer is None:
                outer = rules.defaults(2, stage) if self.is_natural_language else []
            only_v1 = [r for r in rules.stock(1, stage) if r not in rules.stock(2, stage)]
            if outer and has_no_defaults and any(rule in only_v1 for rule in own):
                raise InputError(
                    f"This tokenizer's {stage} have some of fastai 1's rules, which would run as "
                    "well as fastai 2's. To change fastai 2's rules, start from "
                    "FastTokenizer(fastai=2)."
                )
            if stage in self.recipe.settings:
                # fastai's pre-rules run before the user's, and its post-rules after the user's.
                start = span.start if span is not None else 0 if stage == "pre_rules" else len(own)
                lists[stage] = [*own[:start], *outer, *own[start + len(span or ()) :]]
                spans[stage] = range(start, start + len(outer))
            elif outer:
                raise InputError(
                    f"fastai's {stage} can't run on source code or on a model's tokens. Make new "
                    "loaders for this tokenizer, without rules=."
                )
        changed = self.with_recipe(rules.replaced(self.recipe, lists))
        return replace(changed, fastai=2, fastai_rules=spans, has_all_rules=True)

    def owns(self, stage: str) -> bool:
        """Whether this stage's rules were chosen for fastai 2, which must then add none."""
        is_for_fastai_2 = self.has_all_rules or rules.adds_bos(rules.of(self.recipe, stage))
        return is_for_fastai_2 and self.is_natural_language and stage not in self.fastai_rules

    def outer_rules(self, stage: str) -> list[Rule]:
        """The "pre_rules" or "post_rules" that `within_fastai_2` would replace."""
        own = rules.of(self.recipe, stage)
        return [own[index] for index in self.fastai_rules.get(stage, ())]

    def markers(
        self, columns: int, bos: bool | None = None, eos: bool = False, fields: bool | None = None
    ) -> Markers:
        """Which of `xxbos`, `xxeos` and `xxfld` to add to rows. None means fastai's default."""
        if not self.engine.takes_markers:
            if fields or (eos and not self.engine.takes_eos):
                name = "mark_fields" if fields else "include_eos"
                raise InputError(f"This model's ids have no token for {name}=. Leave it out.")
            return Markers(eos=bool(eos))
        if bos is None:
            # fastai 2 leaves xxbos to its rules, which source code doesn't get.
            bos = self.is_natural_language if self.fastai == 1 else not self.is_natural_language
        bos = bos and not rules.adds_bos(rules.of(self.recipe, "pre_rules"))
        return Markers(bos, eos, self.fastai == 2 and columns > 1 if fields is None else fields)

    def check_vocab(self, itos: Sequence[str] | None, max_vocab: int, min_freq: int) -> None:
        """Check fastai's vocabulary arguments. A given `itos` may be pretrained, so it is kept."""
        # fastai's methods always pass these arguments, and these values are their defaults.
        if self.vocabulary and (max_vocab != 60000 or min_freq not in (2, 3)):
            raise InputError("A model has its own vocabulary. Leave max_vocab= and min_freq= out.")
        if itos is not None:
            self._check_given_tokens(itos)

    def read_vocab(self, vocab: Any) -> Vocabulary:
        """Read `encode`'s `vocab=`. A model's tokenizer accepts only the model's vocabulary."""
        given = Vocabulary(vocab)
        self._check_given_tokens(given.itos() if self.vocabulary else given.stoi)
        return given

    def _check_given_tokens(self, tokens: Collection[str]) -> None:
        if self.vocabulary and list(tokens) != self.vocabulary.itos:
            raise InputError(
                "vocab= differs from this tokenizer's own vocabulary, whose ids the model "
                "expects. Leave vocab= out."
            )
        if not (protected := self.protected):
            return
        present = tokens if isinstance(tokens, Mapping) else set(tokens)
        if absent := sorted({token for token in protected if token not in present}):
            warn(f"vocab= lacks the protected {absent}, which will become xxunk. Add them to it.")

    def warn_of_long_rows(self, lengths: ArrayLike) -> bool:
        """Warn, and return True, if a row has more ids than the model takes."""
        limit = self.vocabulary and self.vocabulary.max_length
        if not limit or (longest := np.max(lengths, initial=0)) <= limit:
            return False
        warn(
            f"The longest row has {longest:,} ids, but this tokenizer's model takes {limit:,}. "
            f"To cut such rows, pass max_length={limit} to from_hf()."
        )
        return True

    def encode(self, texts: Texts) -> TokenizedCorpus:
        if self.cache_dir is None or len(texts) == 0:
            return self.compute(texts)
        from fastai_fasttok.core.cache import cached_corpus

        self.engine.renew()  # the key describes the user's code as it is now
        compute = partial(self.compute, texts)
        corpus = cached_corpus(self.cache_dir, self.recipe, texts, compute, self.engine.versions)
        return with_origin(corpus, len(texts.columns), bool(self.vocabulary))

    def encode_with(self, texts: Texts, vocab: Vocabulary) -> tuple[Ids, Offsets]:
        """Encode with the ids of `vocab`. The cached result is the same for every vocabulary."""
        if self.cache_dir is None and is_one_short_text(texts):
            return vocab.one_row(self.to_lists(texts)[0])
        unknown = vocab.unknown_id()
        corpus = self.encode(texts)
        ids = translated(corpus.ids, vocab.ids_of(corpus.lazy_itos, unknown), self.cores)
        return ids, corpus.offsets

    def encode_counted(self, texts: Texts) -> tuple[TokenizedCorpus, NDArray[np.int64]]:
        """Encode and count in one pass. A corpus can't keep counts, since `ids` is writable."""
        if self.cache_dir is not None or self.vocabulary:
            corpus = self.encode(texts)
            return corpus, corpus.counts()
        numbering = Numbering()
        corpus = self.compute(texts, numbering=numbering)
        corpus.itos = numbering.tokens()  # type: ignore[assignment]
        return corpus, numbering.counts()

    def compute(
        self, texts: Texts, faulty_rows: list[int] | None = None, numbering: Numbering | None = None
    ) -> TokenizedCorpus:
        """`encode` without the cache. `faulty_rows` is passed on to `open_job`.

        If `numbering` is given, it assigns the ids, and the corpus's `itos` is left empty. A
        model's ids are never renumbered.
        """
        model, is_own = self.vocabulary, numbering is None
        numbering = Numbering(counting=False) if numbering is None else numbering
        with open_job(self.engine, self.recipe, texts, self.cores, faulty_rows) as job:
            ids, offsets = build_arrays(job, None if model else numbering)
        itos = BorrowedTokens(model.itos) if model else numbering.tokens() if is_own else []
        corpus = TokenizedCorpus(ids, offsets, itos, self.recipe, None, texts.markers)
        return with_origin(corpus, len(texts.columns), bool(model))

    def one_row(self, texts: Texts) -> list[str]:
        """The tokens of a single text, for which starting a job would cost more than the work."""
        ids, offsets, itos, faulty_rows = self.engine.encode(texts)
        if faulty_rows:
            warn(self.engine.describe_faults(1, faulty_rows[0]))
        return to_strings([(ids, offsets, itos)])[0]

    def to_lists(self, texts: Texts, n_cpus: int | None = None) -> list[list[str]]:
        if len(texts) == 1:
            self.engine.renew()
            return [self.one_row(texts)]
        model = self.vocabulary
        with open_job(self.engine, self.recipe, texts, n_cpus or self.cores) as job:
            chunks = (chunk for chunk, _ in job.results())
            return to_strings((c.ids, c.offsets, model.itos if model else c.itos) for c in chunks)
