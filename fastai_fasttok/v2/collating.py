"""Makes a batch's tensors on arrays: pads the texts and encodes the labels, as fastai would."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch

from fastai_fasttok.errors import InputError
from fastai_fasttok.v2.overrides import kind_of
from fastai_fasttok.v2.row_order import Indices, ranges

from fastai.data import transforms
from fastai.data.core import L, Transform
from fastai.text import data
from fastai.text.core import PAD
from fastai.torch_core import TensorCategory, TensorMultiCategory

# fastai's steps for labels. The result of each depends only on its input and its attributes.
LABEL_STEPS = (
    transforms.Categorize,
    transforms.MultiCategorize,
    transforms.OneHotEncode,
    transforms.EncodedMultiCategorize,
    transforms.RegressionSetup,
)


def label_batch(labels: list[Any], steps: list[Any]) -> Any:
    """The tensor that `steps` make of `labels`. None to fall back."""
    kinds = tuple(map(type, steps))
    # A transform is applied to each element of a tuple separately.
    if kinds not in _MAKERS or any(issubclass(kind, tuple) for kind in set(map(type, labels))):
        return None
    try:
        return _MAKERS[kinds](labels, *steps)
    except (LookupError, TypeError, ValueError):
        return None  # let fastai raise its error for an unknown or malformed label


def _classes(labels: list[Any], categorize: Any) -> Any:
    ids = np.array(list(map(categorize.vocab.o2i.__getitem__, labels)))
    if ids.dtype not in (int, np.int64):  # these two differ on Windows with numpy 1
        return None
    return torch.from_numpy(ids.astype(np.int64, copy=False)).as_subclass(TensorCategory)


def _one_hot(labels: list[Any], categorize: Any, encode: Any) -> Any:
    # With `get`, an unknown label is an error even if the vocabulary has a default, as in fastai.
    ids = np.fromiter(map(categorize.vocab.o2i.get, chain.from_iterable(labels)), np.int64)
    batch = np.zeros((len(labels), encode.c), np.float32)
    batch[np.repeat(np.arange(len(labels)), list(map(len, labels))), ids] = 1
    return torch.from_numpy(batch).as_subclass(TensorMultiCategory)


def _floats(labels: list[Any], _: Any) -> Any:
    if not all(isinstance(label, Number | np.bool_ | list | L | np.ndarray) for label in labels):
        return None
    numbers = np.array([label.items if type(label) is L else label for label in labels])
    return torch.from_numpy(numbers.astype(np.float32)) if numbers.dtype.kind in "biuf" else None


def _encoded(labels: list[Any], step: Any) -> Any:
    batch = _floats(labels, step)
    return None if batch is None else batch.as_subclass(TensorMultiCategory)


_MAKERS: dict[tuple[Any, ...], Callable[..., Any]] = {
    (transforms.Categorize,): _classes,
    (transforms.MultiCategorize, transforms.OneHotEncode): _one_hot,
    (transforms.EncodedMultiCategorize,): _encoded,
    (transforms.RegressionSetup,): _floats,
}


class ChunkPadding(NamedTuple):
    """The settings of `pad_chunk`. With `pad_first`, whole chunks of `seq_len` go in front."""

    pad_idx: int = 1
    pad_first: bool = True
    seq_len: int = 72
    # `Pad_Chunk` pads all of an item's texts to one length; fastai's functions pad only the first.
    pads_every_text: bool = False

    @classmethod
    def of(cls, steps: list[Any]) -> "ChunkPadding | None":
        """The settings of the `steps` of `before_batch`, if they are one of fastai's paddings."""
        if len(steps) != 1:
            return None
        step = kind_of(steps[0]) if type(steps[0]) is Transform else steps[0]
        options: dict[str, Any] = {}
        if type(step) is partial and not step.args:
            options, step = step.keywords, step.func
        kind = kind_of(step)
        if kind is data.Pad_Chunk and step is steps[0]:
            return cls(step.pad_idx, step.pad_first, step.seq_len, pads_every_text=True)
        if step is data.pad_input_chunk and options.keys() <= {*cls._fields[:3]}:
            return cls(**options)
        if kind is data.Pad_Input and options.keys() <= {"pad_idx", "pad_first"}:
            step.pad_idx = options.get("pad_idx", 1)  # its `encodes` sets this for `decodes`
            return cls(step.pad_idx, options.get("pad_first", False), seq_len=1)
        return None

    def __call__(self, ids: Indices, lengths: Indices, width: int) -> Any:
        """Pad the rows, which have these `lengths` and lie end to end in `ids`, to `width`."""
        missing = width - lengths
        in_front = missing - missing % self.seq_len if self.pad_first else 0 * missing
        batch = np.full((len(lengths), width), self.pad_idx, np.int64)
        batch.ravel()[ranges(np.arange(len(lengths)) * width + in_front, lengths)] = ids
        return as_tensor(batch, data.TensorText)


def require_right_padding(before_batch: Any, texts: Any) -> None:
    """Refuse fastai's default padding, with id 1, if the vocabulary has `xxpad` elsewhere."""
    padding, ids = ChunkPadding.of(before_batch.fs), getattr(texts, "o2i", None)
    if padding and padding.pad_idx == 1 and isinstance(ids, dict) and ids.get(PAD, 1) != 1:
        raise InputError(
            f"This loader pads with id 1, but the vocabulary has {PAD} at {ids[PAD]}. Pass "
            f"before_batch=Pad_Chunk(pad_idx={ids[PAD]}), or put {PAD} second."
        )


def as_tensor(ids: Indices, kind: type) -> Any:
    # This is torch's own `as_subclass`, without fastai's search for attributes to keep.
    return torch.as_subclass(torch.from_numpy(np.ascontiguousarray(ids)), kind)
