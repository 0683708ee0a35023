"""The tokenizer that `speed_up` puts in place of the `tok` of stock's `Tokenizer` transform."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fastai_fasttok import _pickles
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.errors import RuleError, require_version
from fastai_fasttok.texts import Texts
from fastai_fasttok.v2.getters import uses_only_data
from fastai_fasttok.v2.rows import token_rows
from fastai_fasttok.v2.tok_and_rules import GivenTokenizer, build_tokenizer, plain_nlp

from fastai.text.core import L, lowercase

PICKLE_VERSION = 1


class _Compiled(NamedTuple):
    """An encoding pipeline, with the rules and the tokenizer that it was built from."""

    pipeline: EncodingPipeline
    rules: list[Rule]
    given: GivenTokenizer | None


@_pickles.named
class CompiledSpacy:
    """Gives the same tokens as `stock`, a `SpacyTokenizer`, and passes on its attributes.

    The transform that holds it is still stock's, so inference keeps all of stock's quirks.
    """

    def __init__(self, stock: Any) -> None:
        self.stock = stock
        # One pipeline that only splits, and one that runs the transform's rules too.
        self._compiled: dict[bool, _Compiled] = {}

    def pipeline(self, rules: Iterable[Rule] = ()) -> EncodingPipeline:
        """The pipeline for `rules`, rebuilt whenever they or spaCy's settings have changed."""
        rules = list(rules)
        known = self._compiled.get(bool(rules))
        if known is None or known.rules != rules or not known.given or known.given.has_changed():
            known = _Compiled(self._tokenizer(rules).pipeline, rules, GivenTokenizer.of(self.stock))
            self._compiled[bool(rules)] = known
        return known.pipeline

    def _tokenizer(self, rules: list[Rule]) -> FastTokenizer:
        """A tokenizer without post-rules, since stock runs none at inference."""
        if nlp := plain_nlp(self.stock):
            # `build_tokenizer` would compile spaCy's patterns twice, and the French ones are slow.
            return FastTokenizer(nlp, nlp.lang, rules, post_rules=[], special_cases=[], fastai=2)
        return build_tokenizer(self.stock, rules, post_rules=[])

    def __call__(self, items: Iterable[Any]) -> Iterator[Any]:
        return map(L, self.pipeline().to_lists(Texts.check([list(map(str, items))]), 1))

    def count_random_rules(self, rules: Iterable[Rule]) -> int:
        """How many of the user's rules may draw random numbers or keep state."""
        return sum(map(_may_be_random, self.pipeline(rules).recipe.code))

    def encode_all(self, transform: Any, items: list[Any]) -> list[Any]:
        """The tokens that `transform`, the stock `Tokenizer` holding this, gives each item."""
        if not all(_is_tokenized_by(transform, item) for item in items):
            return list(map(transform, items))
        texts = Texts.check([[o.read_text() if isinstance(o, Path) else str(o) for o in items]])
        pipeline = self.pipeline(transform.rules)
        try:
            random_rules = self.count_random_rules(transform.rules)
            if not random_rules:
                return list(token_rows(pipeline.compute(texts)))
            # Run the rules in this process, in stock's order: all of them on one text at a time.
            rows = (texts.rows(row, row + 1) for row in range(len(texts)))
            chunks = [texts] if random_rules == 1 else rows
            return [tokens for chunk in chunks for tokens in pipeline.to_lists(chunk, 1)]
        except RuleError:  # stock accepts whatever a rule returns, and lets its errors through
            return list(map(transform, items))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "stock":
            raise AttributeError(name)
        return getattr(self.stock, name)

    def __getstate__(self) -> dict[str, Any]:
        return {"version": PICKLE_VERSION, "stock": self.stock}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This exported tokenizer", state["version"], PICKLE_VERSION)
        self.stock, self._compiled = state["stock"], {}


def _may_be_random(rule: Any) -> bool:
    # Users of stock ask for xxeos with `partial(lowercase, add_eos=True)`.
    return not (uses_only_data(rule) or (type(rule) is partial and rule.func is lowercase))


def _is_tokenized_by(transform: Any, item: Any) -> bool:
    """Whether stock tokenizes `item`. For a training file, it reads the saved tokens instead."""
    if isinstance(item, Path):
        return transform.mode != "folder" or not str(item).startswith(str(transform.path))
    return isinstance(item, str)
