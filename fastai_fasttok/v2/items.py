"""Datasets that fastai makes after training's, of which a new loader is the first that we see."""

from typing import Any

from fastai_fasttok.v2.steps import working_steps
from fastai_fasttok.v2.transforms import Tokenizer

from fastai.data.core import Pipeline, TfmdLists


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


def prepare(dataset: Any) -> Any:
    """Tokenize new items, and keep the training set's counts out of exports. Gives the inputs."""
    lists = list(getattr(dataset, "tls", [dataset]))
    for each in lists:
        if type(each) not in (TfmdLists, NewItems):
            continue
        tokenizer = next((step for step in each.fs if isinstance(step, Tokenizer)), None)
        if tokenizer is None or (type(each) is NewItems and each.source is not each):
            continue
        if len(each) == 0:
            steps = [tokenizer.without_training_data() if s is tokenizer else s for s in each.fs]
            each.tfms = Pipeline(steps, each.tfms.split_idx)
        elif (tokenized := _tokenized(each, tokenizer)) is not None:
            each.__class__ = NewItems
            each._copy = each.items, TfmdLists(tokenized, each.tfms, split_idx=each.tfms.split_idx)  # noqa: SLF001
    return lists[0]


def _tokenized(lists: Any, tokenizer: Tokenizer) -> Any:
    table = tokenizer.tokenized_table(lists.items)
    if table is None and working_steps(lists.fs)[0] is tokenizer and type(tokenizer) is Tokenizer:
        return tokenizer.tokenized_texts(lists.items)
    return table
