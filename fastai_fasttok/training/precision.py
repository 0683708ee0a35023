"""Trains a half-precision model in float32, and leaves its frozen weights as they are."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import torch

HALF = (torch.bfloat16, torch.float16)


def widen_trainable(model: Any, names: Collection[str]) -> list[str]:
    """Convert the trainable weights among `names`, and name those still in half precision."""
    half = {name: p for name, p in model.named_parameters() if name in names and p.dtype in HALF}
    frozen = [name for name, parameter in half.items() if not parameter.requires_grad]
    if half and not frozen:
        model.float()  # with its buffers
    for parameter in half.values():
        if parameter.requires_grad:  # in half precision, most of its updates would round to nothing
            parameter.data, parameter.grad = parameter.data.float(), None
    return frozen


@contextlib.contextmanager
def mixed(weight: torch.Tensor) -> Iterator[None]:
    """Compute in the weight's precision, unless the user has converted it to float32."""
    device, nothing = weight.device.type, contextlib.nullcontext()
    autocast = torch.autocast(device, weight.dtype) if weight.dtype in HALF else nothing
    with autocast, _NormsInFloat32() if device == "cpu" else nothing:
        yield


class _NormsInFloat32(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """On a GPU, autocast does this. On the CPU, a half-precision norm refuses float32 input."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.nn.functional.layer_norm:
            args = [each.float() if torch.is_tensor(each) else each for each in args]
            kwargs = {k: v.float() if torch.is_tensor(v) else v for k, v in kwargs.items()}
        return function(*args, **kwargs)
