"""Packs and quantizes chunk by chunk. Chunks are first moved to start at a block and a byte."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from jittensor._arrays.operand import Operand
from jittensor._call.blocks import block_sizes
from jittensor._call.call import Request, call
from jittensor._call.inference import infer, settled
from jittensor._call.lanes import Packing
from jittensor._checks import Shape
from jittensor._ops import dequantize, pack, quantize, unpack
from jittensor_kernels.cpu.threads.count import single_threaded

PACKINGS: dict[str, Callable[..., Packing]] = {
    "pack": pack.packing_for,
    "unpack": unpack.packing_for,
    "quantize": quantize.packing_for,
    "dequantize": dequantize.packing_for,
}


@dataclasses.dataclass(frozen=True)
class _ChunkCall:
    request: Request
    """Its arguments lack the tables, which come with each chunk."""
    unpacked: tuple[int, Shape] | None
    """The axis that is unpacked, and the length of each chunk of values along it."""

    def __call__(self, chunk: Any, *tables: Any, block_id: Shape) -> Any:
        operation, _, args, _, dtype, _ = self.request
        if self.unpacked:
            axis, lengths = self.unpacked
            args = (*args[:-1], lengths[block_id[axis]])
        with single_threaded():
            return call(operation, chunk, (*tables, *args), None, dtype, None)


def lazily(request: Request, outline: Callable[[Any], Operand]) -> Any:
    """Return the result of a request. A scale or a zero point that is a Dask array stays lazy."""
    operation, x, args = request[:3]
    count = 2 * operation.takes_queue
    tables = [each if isinstance(each, da.Array) else settled(each) for each in args[:count]]
    args, given = settled(args[count:]), outline(x)
    shown = [
        np.broadcast_to(np.ones((), each.dtype), outline(each).view.shape)
        if isinstance(each, da.Array)
        else each
        for each in tables
    ]
    result = infer(request._replace(args=(*shown, *args)), [given]).view
    if not result.size:
        return da.empty_like(x, dtype=result.dtype, shape=result.shape, chunks=-1)

    packing = PACKINGS[operation.name](given.view, None, (*shown, *args))
    numbers = [each if isinstance(each, int | float) else None for each in tables]
    tables = [each if isinstance(each, da.Array) else np.asarray(each) for each in tables]
    tables = [each.reshape((1,) * x.ndim) if each.size == 1 else each for each in tables]
    sizes = block_sizes(args[0] if tables else None, packing.values)
    per_byte = tuple(packing.per_byte if axis == packing.axis else 1 for axis in range(x.ndim))
    edges = []
    for axis, length in enumerate(packing.values):
        has_blocks = any(each.shape[axis] > 1 for each in tables)
        unit = math.lcm(per_byte[axis], sizes[axis] if has_blocks else 1)
        step = 1 if packing.packs else per_byte[axis]
        own = (edge * step for edge in itertools.accumulate(x.chunks[axis]))
        edges.append(sorted({0, length, *(edge - edge % unit for edge in own if edge < length)}))

    def chunks(steps: Shape, shape: Shape) -> tuple[Shape, ...]:
        return tuple(
            tuple(-(-(b - a) // step) for a, b in itertools.pairwise(ends)) if extent > 1 else (1,)
            for ends, step, extent in zip(edges, steps, shape, strict=True)
        )

    values, packed = chunks((1,) * x.ndim, packing.values), chunks(per_byte, packing.values)
    grown = None if packing.packs else packing.axis
    unpacked = None if grown is None else (grown, values[grown])
    return da.map_blocks(
        _ChunkCall(Request(operation, None, args, None, result.dtype), unpacked),
        x.rechunk(values if packing.packs else packed),
        *[
            da.asarray(each).rechunk(chunks(sizes, each.shape)) if number is None else number
            for each, number in zip(tables, numbers, strict=True)
        ],
        chunks=packed if packing.packs else values,
        meta=da.utils.meta_from_array(x, x.ndim, result.dtype),
        token=f"jittensor_{operation.name}",
    )
