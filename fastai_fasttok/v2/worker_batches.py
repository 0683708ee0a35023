"""Sends a worker's batches as arrays, since sharing a tensor takes longer than making it."""

from dataclasses import dataclass
from typing import Any

import torch

from fastai_fasttok.v2.collating import as_tensor


def to_send(batch: tuple[Any, ...], torch_loader: Any) -> tuple[Any, ...]:
    """The batch, or in a worker of `torch_loader`, a tuple that unpickles to the batch."""
    worker = torch.utils.data.get_worker_info()
    if worker is None or worker.dataset is not torch_loader:
        return batch
    return tuple(map(_part_to_send, batch))


@dataclass
class _SentTensor:
    array: Any
    kind: type

    def __reduce__(self) -> tuple[Any, ...]:
        return as_tensor, (self.array, self.kind)


def _part_to_send(part: Any) -> Any:
    if isinstance(part, torch.Tensor) and not vars(part):
        plain = torch.as_subclass(part, torch.Tensor)  # fastai's subclasses are slow to read
        is_dense = plain.layout is torch.strided and not plain.requires_grad
        if is_dense and plain.dtype in (torch.int64, torch.float32):
            return _SentTensor(plain.numpy(), type(part))
    return part
