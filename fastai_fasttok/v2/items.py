"""Datasets that fastai makes after training's, of which a new loader is the first that we see."""

from itertools import chain
from typing import Any

from fastai_fasttok.errors import InputError
from fastai_fasttok.texts import Texts
from fastai_fasttok.v2.rows import token_rows
from fastai_fasttok.v2.steps import working_steps
from fastai_fasttok.v2.transforms import Tokenizer, tokenizer_in

from fastai.data.core import Pipeline, TfmdLists
from fastai.text.core import BOS


class NewItems(TfmdLists):  # type: ignore[misc]
    """`test_dl`'s items stay as the user gave them, while a tokenized copy supplies the rows."""

    # The items that were tokenized, and the lists of their tokens.
    _copy: tuple[Any, Any] | None = None

    @property
    def source(self) -> Any:
        """What supplies the rows: the copy, unless `items` has been replaced since."""
        return self._copy[1] if self._copy and self._copy[0] is self.items else self

    def __getitem__(self, idx: Any) -> Any:
        return TfmdLists.__getitem__(self.source, idx)


def prepare(dataset: Any, for_language_model: bool = False) -> Any:
    """Tokenize new items, and keep the training set's counts out of exports. Gives the inputs."""
    lists = list(getattr(dataset, "tls", [dataset]))
    for each in lists:
        if type(each) not in (TfmdLists, NewItems):
            continue
        tokenizer = tokenizer_in(each)
        if tokenizer is None or (type(each) is NewItems and each.source is not each):
            continue
        if len(each) == 0:
            steps = [tokenizer.without_training_data() if s is tokenizer else s for s in each.fs]
            each.tfms = Pipeline(steps, each.tfms.split_idx)
        elif (tokenized := _tokenized(each, tokenizer, for_language_model)) is not None:
            each.__class__ = NewItems
            each._copy = each.items, TfmdLists(tokenized, each.tfms, split_idx=each.tfms.split_idx)  # noqa: SLF001
    return lists[0]


def _tokenized(lists: Any, tokenizer: Tokenizer, for_language_model: bool) -> Any:
    items, pipeline, markers = lists.items, tokenizer.tok.pipeline, tokenizer.markers
    table = tokenizer.tokenized_table(items)
    if table is not None or working_steps(lists.fs)[0] is not tokenizer:
        return table
    if hasattr(items, "columns") or type(tokenizer) is not Tokenizer:
        return None
    if for_language_model and markers.eos and len(items) == 1 and type(items[0]) is str:
        # A prompt. After its end token, a model would start on another text.
        texts = Texts.check([items], markers._replace(eos=False))
    elif _are_fields(items, tokenizer):
        if len(sizes := set(map(len, items))) > 1:
            raise InputError(f"Each item must have as many texts as the others, not {sizes}.")
        texts = Texts.check(zip(*items, strict=True), markers)
    else:
        return tokenizer.tokenized_texts(items)
    return list(token_rows(pipeline.compute(texts)))


def _are_fields(items: Any, tokenizer: Tokenizer) -> bool:
    """Whether each item lists a row's texts. To fastai, a list is one text's tokens."""
    if not all(type(item) in (list, tuple) for item in items):
        return False
    first, vocabulary = items[0], tokenizer.tok.pipeline.vocabulary
    if 1 < len(first) == len(tokenizer.text_cols or ()):
        return bool(first[0] != BOS)
    return bool(vocabulary and not set(vocabulary.itos).issuperset(chain.from_iterable(items)))
