"""A recipe with its engine: the one place that decides rules, markers and vocabulary."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastai_fasttok.corpus import Ids, Offsets, TokenizedCorpus, spell_all, spell_out
from fastai_fasttok.engines import build_engine, rules
from fastai_fasttok.engines.base import Engine, ModelVocabulary
from fastai_fasttok.engines.rules import STAGES, Rule
from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.pipeline.numbering import merge
from fastai_fasttok.pipeline.runner import available_cpus, encode_chunks
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Markers, Texts

# These lex as Python too, so that no engine has anything to warn of.
_WARM_UP = ("Warming up.", "A (second) TEXT, with new words: sloooow &amp; e.g. a.com/b", "Café")
_ROWS_SAMPLED = 8


@dataclass(frozen=True, eq=False)
class Pipeline:
    recipe: Recipe
    engine: Engine
    # The generation of fastai whose ways it follows.
    fastai: int = 1
    # Which of its "pre_rules" and "post_rules" are fastai's rather than the tokenizer's own.
    fastai_rules: Mapping[str, range] = field(default_factory=dict)
    n_cpus: int | None = None
    cache_dir: str | os.PathLike[str] | None = None

    @classmethod
    def of(cls, recipe: Recipe, **fields: Any) -> Pipeline:
        pipeline = cls(recipe, build_engine(recipe), **fields)
        # The first calls pay for page faults and lazy set-up; better here than in a request.
        for text in () if recipe.code else _WARM_UP:
            for call in (pipeline.to_lists, pipeline.encode_padded):
                with contextlib.suppress(InputError):  # not every engine pads, or spells these
                    call(Texts.check([[text]]))
        return pipeline

    @classmethod
    def recovered(cls, recipe: Recipe) -> Pipeline:
        """For a recipe that comes alone, as a corpus's does."""
        fastai = rules.generation_of(recipe) or 1
        stock = {stage: rules.stock(fastai, stage) for stage in STAGES}
        spans = rules.spans_of(stock, {stage: rules.of(recipe, stage) for stage in STAGES})
        return cls.of(recipe, fastai=fastai, fastai_rules=spans)

    @property
    def cores(self) -> int:
        return available_cpus() if self.n_cpus is None else self.n_cpus

    @property
    def is_prose(self) -> bool:
        return self.engine.splitter is not None

    @property
    def vocabulary(self) -> ModelVocabulary | None:
        return self.engine.vocabulary

    @property
    def protected(self) -> list[str]:
        return list(self.recipe.settings.get("protect", ()))

    def within_fastai_2(self, **given: Sequence[Rule] | None) -> Pipeline:
        """This as fastai 2's `tok`. The rules `given`, or else fastai 2's, replace fastai's."""
        lists, spans = {}, {}
        for stage in STAGES:
            own, span, outer = (
                rules.of(self.recipe, stage),
                self.fastai_rules.get(stage),
                given[stage],
            )
            if span is None and self.is_prose and (self.fastai == 2 or rules.adds_bos(own)):
                if outer:
                    raise InputError(
                        "This tokenizer has fastai 2's rules already. Leave rules= out."
                    )
                continue
            only_v1 = [r for r in rules.stock(1, stage) if r not in rules.stock(2, stage)]
            if span is None and self.is_prose and any(rule in only_v1 for rule in own):
                warn(
                    f"This tokenizer's {stage} have some of fastai 1's, which now run as well as "
                    "fastai 2's. To change fastai 2's rules, start from FastTokenizer(fastai=2)."
                )
            if outer is None:
                outer = rules.defaults(2, stage) if self.is_prose else []
            if stage in self.recipe.settings:
                # A tokenizer's own rules stand nearest to its splitter.
                start = span.start if span is not None else 0 if stage == "pre_rules" else len(own)
                lists[stage] = [*own[:start], *outer, *own[start + len(span or ()) :]]
                spans[stage] = range(start, start + len(outer))
            elif outer:
                raise InputError("Rules for prose can't run on source code. Leave rules= out.")
        recipe = rules.replaced(self.recipe, lists)
        changed = self if recipe == self.recipe else Pipeline.of(recipe)
        return replace(self, recipe=recipe, engine=changed.engine, fastai=2, fastai_rules=spans)

    def outer_rules(self, stage: str) -> list[Rule]:
        """Those of its "pre_rules" or "post_rules" that `within_fastai_2` would replace."""
        own = rules.of(self.recipe, stage)
        return [own[place] for place in self.fastai_rules.get(stage, ())]

    def markers(
        self, columns: int, bos: bool | None = None, eos: bool = False, fields: bool | None = None
    ) -> Markers:
        """The markers to add to rows of so many columns. None means what this fastai does."""
        if not self.engine.takes_markers:
            if fields or (eos and not self.engine.takes_eos):
                name = "mark_fields" if fields else "include_eos"
                warn(f"{name}= has no effect on a model's own ids. Leave it out.")
            return Markers(eos=bool(eos) and self.engine.takes_eos)
        if bos is None:
            # fastai 2 leaves xxbos to its rules, which source code doesn't get.
            bos = self.is_prose if self.fastai == 1 else not self.is_prose
        bos = bos and not rules.adds_bos(rules.of(self.recipe, "pre_rules"))
        return Markers(bos, eos, self.fastai == 2 and columns > 1 if fields is None else fields)

    def check_vocab(self, itos: Sequence[str] | None, max_vocab: int, min_freq: int) -> None:
        """A vocabulary that the user gives is a pretrained model's, so it is not ours to extend."""
        # These are the defaults of fastai's several methods, which always pass them on.
        if self.vocabulary and (max_vocab != 60000 or min_freq not in (2, 3)):
            warn("max_vocab= and min_freq= have no effect on a model's own ids. Leave them out.")
        if itos is None:
            return
        if self.vocabulary and list(itos) != self.vocabulary.itos:
            raise InputError(
                "vocab= differs from this tokenizer's own vocabulary, whose ids the model "
                "expects. Leave vocab= out."
            )
        if self.protected and (absent := sorted(set(self.protected).difference(itos))):
            warn(f"vocab= lacks the protected {absent}, which will become xxunk. Add them to it.")

    def warn_of_long_rows(self, lengths: ArrayLike) -> bool:
        """Whether any of these rows has more ids than the model takes."""
        limit = self.vocabulary and self.vocabulary.max_length
        if not limit or (longest := np.max(lengths, initial=0)) <= limit:
            return False
        warn(
            f"The longest row has {longest:,} ids, but this tokenizer's model takes {limit:,}. "
            f"To cut such rows, pass max_length={limit} to from_hf()."
        )
        return True

    def warn_of_joined_rows(self, rows: Iterable[Any]) -> bool:
        """Whether a language model couldn't tell where these rows of ids end."""
        if self.vocabulary is None or not self.engine.takes_eos:
            return False
        model = self.vocabulary
        boundaries = {model.bos_id, model.eos_id, model.cls_id, model.sep_id}
        sample = list(islice(rows, _ROWS_SAMPLED))
        ends = {int(row[place]) for row in sample if len(row) for place in (0, -1)}
        if len(sample) < 2 or ends & boundaries:
            return False
        warn(
            "These texts will run into each other, since this tokenizer marks no start or end. "
            "Pass include_eos=True to end each with the model's end token."
        )
        return True

    def encode(self, texts: Texts) -> TokenizedCorpus:
        if self.cache_dir is None or len(texts) == 0:
            return self.compute(texts)
        from fastai_fasttok.storage import cached_corpus

        self.engine.renew()  # the key describes the user's code as it stands now
        return cached_corpus(
            self.cache_dir, self.recipe, texts, lambda: self.compute(texts), self.engine.versions
        )

    def compute(self, texts: Texts, faulty_rows: list[int] | None = None) -> TokenizedCorpus:
        """`encode` without the cache. Odd rows go to `faulty_rows` if given, else to a warning."""
        itos = self.vocabulary.itos if self.vocabulary else None
        with encode_chunks(self.engine, self.recipe, texts, self.cores, faulty_rows) as chunks:
            arrays = merge(chunks, itos, len(texts))
        return TokenizedCorpus(*arrays, self.recipe, None, texts.markers)

    def to_lists(self, texts: Texts, n_cpus: int | None = None) -> list[list[str]]:
        if len(texts) == 1:
            # A prediction's one text costs less than the set-up below.
            ids, offsets, itos, faulty_rows = self.engine.encode(texts)
            if not faulty_rows:
                return spell_out(ids, offsets, itos)
        with encode_chunks(self.engine, self.recipe, texts, n_cpus or self.cores) as chunks:
            return spell_all(chunk[:3] for chunk in chunks)

    def encode_padded(self, texts: Texts, **options: Any) -> dict[str, Any]:
        def run(engine: Engine, column: Texts) -> tuple[Ids, Offsets]:
            with encode_chunks(engine, self.recipe, column, self.cores) as chunks:
                return merge(chunks, [], len(column))[:2]

        return self.engine.encode_padded(texts, run, **options)

    def decode(self, ids: Any) -> str:
        """Readable text for a list, array or tensor of a model's ids."""
        return self.engine.decode(ids.tolist() if hasattr(ids, "tolist") else list(ids))
