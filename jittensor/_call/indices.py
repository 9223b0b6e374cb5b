"""Indices of any kind as the entry point takes them: on the call's own GPU, or else on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jittensor._arrays.kind import LITERALS
from jittensor._arrays.kinds import kind_of, known_kinds
from jittensor._arrays.operand import Operand
from jittensor._arrays.streams import home_stream
from jittensor._arrays.transfer import argument_values, on_host
from jittensor._call.call import call, call_tracked
from jittensor._call.scaling import TrackedScaling
from jittensor._devices.device import CPU
from jittensor._dtypes import as_dtype
from jittensor_kernels import entry


def routed_indices(indices: Any, scaling: object, *arrays: Any) -> tuple[Any, Callable[..., Any]]:
    """Return indices for a call on these arrays, and `call` or what takes its place."""
    kind = known_kinds.get(type(indices)) or kind_of(indices)
    if kind.exchange and (view := entry.views(indices, kind.exchange, False)) is not None:
        return view, call
    if isinstance(indices, LITERALS):
        values = argument_values(indices)
        return values, call if type(values) is np.ndarray else call_tracked
    operand = kind.argument(indices)
    if operand is None:
        return indices if hasattr(indices, "shape") else kind.stacked(
            indices, indices
        ), call_tracked
    if operand.device is CPU:
        return operand.view, call
    if type(scaling) is TrackedScaling:
        return on_host(operand), call
    return _left_or_fetched(operand, arrays), call


def _left_or_fetched(indices: Operand, arrays: tuple[Any, ...]) -> Any:
    """The engine cannot read a GPU's indices, so they stay there only if a move checks them."""
    view, _, device, owner = indices
    if not (view.size and view.dtype.kind in "iu" and view.dtype.isnative):
        return on_host(indices)
    for x in arrays:
        operand = kind_of(x).read(x)
        if operand is None or operand.device is not device or not operand.view.nbytes:
            return on_host(indices)
    # The check copies them and is waited for, so later work on their stream need not wait.
    device.order(home_stream(owner, device), home_stream(operand.owner, device))  # type: ignore[union-attr]
    left: Any = view.view()
    left.owner = owner
    return left


def is_traced_integer(value: Any) -> bool:
    """Say whether this is an array in the place of an integer, whose value cannot be read."""
    is_lone = getattr(value, "ndim", None) == 0 and kind_of(value).is_tracked(value)
    return is_lone and as_dtype(value.dtype).kind in "iu"
