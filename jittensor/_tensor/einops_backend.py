"""Lets einops's own functions take a Tensor."""

import functools
from collections.abc import Sequence
from typing import Any

from jittensor._ops.concat import concat
from jittensor._ops.stack import stack

_backends: list[type] = []
"""einops finds back ends among its base class's subclasses, which Python holds only weakly."""


@functools.cache
def register_with_einops(tensor_type: type) -> None:
    """Called with the first Tensor, so that importing jittensor does not import einops."""
    try:
        from einops._backends import AbstractBackend
    except ImportError:
        # einops is absent, or this private name has gone. It then says that it knows no Tensor.
        return

    class TensorBackend(AbstractBackend):  # type: ignore[misc]
        framework_name = "jittensor"

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, tensor_type)

        def reshape(self, x: Any, shape: Sequence[int]) -> Any:
            return x.reshape(shape, allowzero=True)

        def transpose(self, x: Any, axes: Sequence[int]) -> Any:
            return x.permute(axes)

        def add_axis(self, x: Any, new_position: int) -> Any:
            return x.unsqueeze(new_position)

        def add_axes(self, x: Any, n_axes: int, pos2len: dict[int, int]) -> Any:
            for position in sorted(pos2len):
                x = x.unsqueeze(position)
            return x.expand([pos2len.get(axis, -1) for axis in range(n_axes)])

        def stack_on_zeroth_dimension(self, tensors: Sequence[Any]) -> Any:
            return stack(tensors)

        def concat(self, tensors: Sequence[Any], axis: int) -> Any:
            return concat(tensors, axis)

        def to_numpy(self, x: Any) -> Any:
            return x.numpy()

    _backends.append(TensorBackend)
