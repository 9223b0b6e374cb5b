"""Copies between devices. Each has ended when it returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.kind import LITERALS
from jittensor._arrays.kinds import kind_of, known_kinds
from jittensor._arrays.meanings import bare, is_plain, leaves
from jittensor._arrays.operand import Operand, new_operand
from jittensor._arrays.streams import Queue, home_stream
from jittensor._devices.device import CPU, Device
from jittensor_kernels import entry


def transferred(dense: Operand, device: Device) -> Operand:
    """Return a copy of a contiguous array on another device."""
    view, tag, source, owner = dense
    copy = new_operand(view.shape, view.dtype, device, tag)
    if view.nbytes:
        source.transfer(copy.view, device, view, home_stream(owner, source))
    return copy


def on_host(operand: Operand) -> NDArray[Any]:
    """Return the values as a NumPy array, which on the CPU shares the memory."""
    if operand.device is CPU:
        return operand.view
    return transferred(
        operand if operand.view.flags.c_contiguous else _compacted(operand), CPU
    ).view


def host_values(x: Any) -> NDArray[Any]:
    """Return a small argument of any kind, such as indices or coefficients, as a NumPy array."""
    if type(x) is np.ndarray:
        return x
    return bare(x) if isinstance(x, LITERALS) else on_host(kind_of(x).describe(x))


def argument_values(x: Any) -> Any:
    """Return what `host_values` does, or `x` itself if it is tracked."""
    kind = known_kinds.get(type(x)) or kind_of(x)
    if kind.exchange and (view := entry.views(x, kind.exchange, False)) is not None:
        return view
    if isinstance(x, LITERALS):
        like = None if is_plain(x) else tracked_entry(x)
        return bare(x) if like is None else kind_of(like).stacked(x, like)
    operand = kind.argument(x)
    if operand is None:
        return x
    return operand.view if operand.device is CPU else on_host(operand)


def tracked_entry(nested: Any) -> Any:
    """Return an entry of nested lists that is tracked, or None."""
    return next((x for x in leaves([nested]) if kind_of(x).is_tracked(x)), None)


def _compacted(operand: Operand) -> Operand:
    """Close the gaps on the GPU, so that only the items cross the bus."""
    view, _, device, owner = operand
    dense = new_operand(view.shape, view.dtype, device)
    queue = Queue(device, [dense.owner, owner])
    entry.run(view, None, None, dense.view, None, None, queue, True)
    return dense
