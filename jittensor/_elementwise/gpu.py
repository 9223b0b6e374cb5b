"""Runs a user's function on a GPU.

The copy kernels make each array dense and give it the function's dtype, where it is not so already.
One flat kernel then applies the function.
"""

import functools
import math
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jittensor._arrays.kind import Allocator
from jittensor._arrays.streams import Queue
from jittensor._call.overlap import overwrites
from jittensor._call.refusals import run
from jittensor._checks import MismatchError, Shape
from jittensor._dtypes import DType
from jittensor._elementwise.shapes import Outs, result_shape
from jittensor._elementwise.values import stored_dtype, value_dtype
from jittensor._geometry.views import View
from jittensor._ops.copy import copy
from jittensor_kernels.address import address_of
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.backends import backend_for
from jittensor_kernels.memory_views import Opaque, opaque

if TYPE_CHECKING:
    from jittensor._elementwise.compiler import Function


class GpuKernel:
    """A function's kernel for some dtypes. An input in host memory is one number."""

    def __init__(
        self, function: "Function", inputs: Sequence[View], outputs: Sequence[DType], device: str
    ) -> None:
        from jittensor._elementwise.compiler import jitted

        if function.may_raise:
            raise DeviceError(
                "this function may raise an exception, which a GPU cannot pass on. Return a value "
                "such as NaN in the place of a raise, and give an njit function that divides "
                "error_model='numpy'. Complex division and integer powers may raise, too"
            )
        self.function, self._dtypes = function, outputs
        self._read = tuple([value_dtype(x.dtype) for x in inputs])
        self._stored = tuple(map(stored_dtype, function.result_dtypes, outputs))
        if any(dtype.kind in "mM" for dtype in (*self._read, *self._stored)):
            raise MismatchError("on a GPU, elementwise takes no times: view them as int64")
        backend: Any = backend_for(device)
        self._variant = backend.function_variant(
            jitted=functools.partial(jitted, function.call),
            on_host=function.call,
            inputs=self._read,
            by_value=tuple([not isinstance(x, Opaque) for x in inputs]),
            outputs=self._stored,
            gives_tuple=function.gives_tuple,
        )

    def run(
        self, inputs: tuple[View, ...], outs: Outs, allocate: Any, queue: Queue
    ) -> tuple[View, ...]:
        shape = result_shape(inputs, outs)
        pairs = zip(outs, self._dtypes, strict=True)
        results = tuple([_new(allocate, shape, own, queue) if x is None else x for x, own in pairs])
        if 0 in shape:
            return results
        stored = [
            x if _is_dense(x, shape, dtype) else _new(queue.temporary, shape, dtype, queue)
            for x, dtype in zip(results, self._stored, strict=True)
        ]
        words = [word for x in stored for word in (address_of(x), x.itemsize)]
        for x, dtype in zip(inputs, self._read, strict=True):
            words += _words(x, shape, dtype, stored, queue)
        queue.apply(self._variant, math.prod(shape), words)
        for x, result in zip(stored, results, strict=True):
            if x is not result:
                _copy(x, result, queue)
        return results


def _words(x: View, shape: Shape, dtype: DType, stored: list[View], queue: Queue) -> list[int]:
    """Return what the kernel is told of an input: an address and a step, or a number's bits."""
    if not isinstance(x, Opaque):
        bits = (x if x.dtype == dtype else copy(x, dtype=dtype)).tobytes()
        return list(struct.unpack("2q", bits.ljust(16, b"\0")))
    is_one = x.size == 1
    own = x.shape if is_one else shape
    # The kernel's loads are read-only ones, so even an input that is exactly `out` is set apart.
    if not _is_dense(x, own, dtype) or any(overwrites(out, (x,)) for out in stored):
        spread = opaque(address_of(x), own, np.broadcast_to(x, own).strides, x.dtype)
        _copy(spread, x := _new(queue.temporary, own, dtype, queue), queue)
    return [address_of(x), 0 if is_one else dtype.itemsize]


def _is_dense(x: View, shape: Shape, dtype: DType) -> bool:
    is_aligned = not address_of(x) % dtype.itemsize
    return x.size == math.prod(shape) and x.dtype == dtype and x.flags.c_contiguous and is_aligned


def _new(allocate: Allocator, shape: Shape, dtype: DType, queue: Queue) -> View:
    """Return a new array, whose memory the call's later work keeps in order."""
    assert callable(allocate)
    view = allocate(shape, dtype)
    queue(0, view)
    return view


def _copy(x: View, out: View, queue: Queue) -> None:
    run(x, None, out.dtype, out, None, None, queue, True)
