"""Runs a format's steps, which are written for Tensors, on any kind of array."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand
from jittensor._call.call import check_one_device
from jittensor._call.overlap import overwrites
from jittensor._call.refusals import out_dtype_error, out_shape_error
from jittensor._call.signals import uninterrupted
from jittensor._checks import MismatchError, Shape
from jittensor._devices.device import CPU
from jittensor._dtypes import DType, as_dtype, number_of
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import View
from jittensor._ops.copy import copy
from jittensor._ops.reshape import reshape
from jittensor._tensor.tensor import Tensor
from jittensor_kernels.cpu.threads.count import single_threaded

BYTE = np.dtype(np.uint8)


class Steps(NamedTuple):
    """How a result is made from some arrays."""

    fill: Callable[..., object]
    """Takes the result and then each array, as Tensors of the shapes below."""
    shapes: Sequence[Shape]
    axis: int
    parts: int
    """Along that axis, all of those can be cut into so many equal parts, each filled alone."""


def outline(x: object) -> View:
    """Return a view with the shape and dtype of an array, whose items need not be anywhere."""
    return kind_of(x).outline(x).view


def viewed(x: Tensor, dtype: Any) -> Tensor:
    """Return the bytes along the last axis as items of another type."""
    if x.shape[-1] > 1 and x.strides[-1] != x.dtype.itemsize:
        x = x.contiguous()
    operand = kind_of(x).describe(x)
    return Tensor._wrap(operand._replace(view=operand.view.view(dtype), tag=None), "")


def bands(count: int, most: int) -> Iterator[slice]:
    return (slice(start, start + most) for start in range(0, count, most))


def float_dtype(name: str, dtype: Any, out: object) -> DType:
    """Return the dtype of a reader's result."""
    own = None if out is None else _outline_of_out(out).dtype
    chosen = as_dtype(dtype) if dtype is not None else np.dtype(np.float32) if own is None else own
    if own is not None and own != chosen:
        raise out_dtype_error(chosen, own)
    if not ((number := number_of(chosen)) and number.is_float):
        raise TypeError(f"cannot read {name} as {chosen}: choose a float type")
    return chosen


def _outline_of_out(out: object) -> View:
    return outline(out) if kind_of(out).is_stored(out) else kind_of(out).destination(out).view


def result_of(steps: Steps, arrays: Sequence[Any], shape: Shape, dtype: DType, out: Any) -> Any:
    """Return `out`, or a new array of the first array's kind."""
    arrays = [x.data if kind_of(x).is_wrapper else x for x in arrays]
    da = sys.modules.get("dask.array")
    if da and isinstance(arrays[0], da.Array):
        if out is not None:
            raise MismatchError("a Dask array is lazy, so it cannot be written to out=")
        return reshape(_lazily(da, steps, arrays, dtype), shape, allowzero=True)
    inputs = [
        Tensor(x).reshape(own, allowzero=True)
        for x, own in zip(arrays, steps.shapes[1:], strict=True)
    ]
    kind, first = kind_of(arrays[0]), kind_of(inputs[0]).describe(inputs[0])
    if out is None:
        view: Any = kind.allocator(first.device, None)(shape, dtype)  # type: ignore[operator]
        owner = view if first.device is CPU else view.owner
        _fill(steps, Operand(view, None, first.device, owner), inputs)
        return kind.result(view, None, first.device, arrays[0])

    if (own := _outline_of_out(out).shape) != shape:
        raise out_shape_error(own, shape)
    if kind_of(out).is_stored(out):
        return copy(result_of(steps, inputs, shape, dtype, None), out=out)
    target = kind_of(out).destination(out)
    check_one_device(first.device.name, target.device.name)
    is_shared = overwrites(target.view, tuple([kind_of(x).describe(x).view for x in inputs]))
    if is_shared or not target.view.flags.c_contiguous:
        result = result_of(steps, inputs, shape, dtype, None)
        with uninterrupted() if is_shared else contextlib.nullcontext():
            return copy(result, out=out)
    _fill(steps, target, inputs)
    kind_of(out).written(out)
    return out


def _fill(steps: Steps, result: Operand, inputs: Sequence[Tensor]) -> None:
    if result.view.size:
        steps.fill(Tensor._wrap(result.tagged(None), "").reshape(steps.shapes[0]), *inputs)


def _lazily(da: Any, steps: Steps, arrays: Sequence[Any], dtype: DType) -> Any:
    axis, parts = steps.axis, max(steps.parts, 1)
    counts = [len(each) for each in np.array_split(range(parts), min(parts, arrays[0].npartitions))]

    def chunks(shape: Shape) -> tuple[Shape, ...]:
        lengths = tuple([shape[axis] // parts * count for count in counts])
        return tuple([lengths if n == axis else (length,) for n, length in enumerate(shape)])

    arrays = [x if isinstance(x, da.Array) else da.from_array(np.array(Tensor(x))) for x in arrays]
    arrays = [
        reshape(x, shape, allowzero=True).rechunk(chunks(shape))
        for x, shape in zip(arrays, steps.shapes[1:], strict=True)
    ]
    meta = da.utils.meta_from_array(arrays[0], len(steps.shapes[0]), dtype)
    task = functools.partial(_result_of_chunks, steps, dtype)
    return da.map_blocks(
        task, *arrays, chunks=chunks(steps.shapes[0]), meta=meta, token="jittensor_weights"
    )


def _result_of_chunks(steps: Steps, dtype: DType, *chunks: Any) -> Any:
    whole, first, axis = *steps.shapes[:2], steps.axis
    shape = replaced(whole, axis, whole[axis] * chunks[0].shape[axis] // max(first[axis], 1))
    own = steps._replace(shapes=[shape, *[chunk.shape for chunk in chunks]])
    with single_threaded():
        return result_of(own, chunks, shape, dtype, None)
