"""Packs and quantizes chunk by chunk. Chunks are first moved to start at a block and a byte."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand
from jittensor._call.blocks import block_sizes
from jittensor._call.call import Request, call
from jittensor._call.inference import infer, settled
from jittensor._call.packing import Arguments, Packing
from jittensor._call.ranges import BLOCK_PAIRS, FLOAT32, KEEP_RANGE, table_shape
from jittensor._checks import Shape
from jittensor._ops import dequantize, pack, quantize, unpack
from jittensor._ops.dynamic_quantize import COEFFICIENTS, Choice, Quantized, sizes_of
from jittensor_kernels.cpu.threads.count import single_threaded
from jittensor_kernels.scale_rule import ScaleRule

PACKINGS: dict[str, Callable[..., Packing]] = {
    "pack": pack.packing_for,
    "unpack": unpack.packing_for,
    "quantize": quantize.packing_for,
    "dequantize": dequantize.packing_for,
}
_TABLES = "scale", "zero_point", "bias"


@dataclasses.dataclass(frozen=True)
class _ChunkCall:
    request: Request
    tables: tuple[str, ...]
    """The arguments that come with each chunk."""
    unpacked: tuple[int, Shape] | None
    """The axis that is unpacked, and the length of each chunk of values along it."""

    def __call__(self, chunk: Any, *tables: Any, block_id: Shape) -> Any:
        operation, _, args, _, dtype, _ = self.request
        args = _replaced(args, self.tables, tables)
        if self.unpacked:
            axis, lengths = self.unpacked
            args = args._replace(size=lengths[block_id[axis]])
        with single_threaded():
            return call(operation, chunk, args, None, dtype, None)


def _replaced(args: Arguments, names: Sequence[str], values: Sequence[Any]) -> Arguments:
    return args._replace(**dict(zip(names, values, strict=True)))


def lazily(request: Request, outline: Callable[[Any], Operand]) -> Any:
    """Return the result of a request. Coefficients that are Dask arrays stay lazy."""
    operation, x, args = *request[:2], Arguments(*request.args)
    names = tuple([name for name in _TABLES if getattr(args, name) is not None])
    tables = [getattr(args, name) for name in names]
    tables = [each if isinstance(each, da.Array) else settled(each) for each in tables]
    args, given = (
        Arguments(*settled(tuple(_replaced(args, names, [None] * len(names))))),
        outline(x),
    )
    shown = [
        np.broadcast_to(np.ones((), each.dtype), outline(each).view.shape)
        if isinstance(each, da.Array)
        else each
        for each in tables
    ]
    outlined = _replaced(args, names, shown)
    result = infer(request._replace(args=outlined), [given]).view
    if not result.size:
        return da.empty_like(x, dtype=result.dtype, shape=result.shape, chunks=-1)

    packing = PACKINGS[operation.name](given.view, None, args)
    numbers = [each if isinstance(each, int | float) else None for each in tables]
    tables = [each if isinstance(each, da.Array) else np.asarray(each) for each in tables]
    tables = [each.reshape((1,) * x.ndim) if each.size == 1 else each for each in tables]
    sizes = block_sizes(args.block, packing.values)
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
        _ChunkCall(Request(operation, None, args, None, result.dtype), names, unpacked),
        x.rechunk(values if packing.packs else packed),
        *[
            da.asarray(each).rechunk(chunks(sizes, each.shape)) if number is None else number
            for each, number in zip(tables, numbers, strict=True)
        ],
        chunks=packed if packing.packs else values,
        meta=da.utils.meta_from_array(x, x.ndim, result.dtype),
        token=f"jittensor_{operation.name}",
    )


def _pairs_of_chunk(chunk: Any, sizes: Shape, rule: ScaleRule) -> Any:
    with single_threaded():
        return call(BLOCK_PAIRS, chunk, (sizes, rule), None, FLOAT32, None)


def _column_of_chunk(table: Any, choice: Choice, column: int, wanted: Any) -> Any:
    own = dataclasses.replace(choice, table=kind_of(table).describe(table).view, is_single=False)
    with single_threaded():
        return call(COEFFICIENTS, table, (own, None, column), None, wanted, None)


def _pairs(x: Any, sizes: Shape, rule: ScaleRule) -> Any:
    """Return a pair for each block of each chunk."""
    counts = [
        tuple([table_shape((length,), (size,))[0] for length in lengths])
        for lengths, size in zip(x.chunks, sizes, strict=True)
    ]
    meta = da.utils.meta_from_array(x, x.ndim + 1, FLOAT32)
    options = {"chunks": (*counts, (2,)), "new_axis": x.ndim, "token": "jittensor_ranges"}
    return da.map_blocks(_pairs_of_chunk, x, sizes=sizes, rule=rule, meta=meta, **options)


def dynamically(request: Request, outline: Callable[[Any], Operand]) -> Quantized:
    """A block that spans a whole axis stays in its chunks, whose ranges are then combined."""
    x, args, given = request.x, Arguments(*request.args), outline(request.x).view
    choice, sizes = args.scale, sizes_of(args.block, given.shape)
    quantize.source_number(x.dtype)
    is_whole = [size >= length for size, length in zip(sizes, x.shape, strict=True)]
    aligned = list(x.chunks)
    for axis, (size, length) in enumerate(zip(sizes, x.shape, strict=True)):
        if not is_whole[axis]:
            ends = {
                0,
                length,
                *(end - end % size for end in itertools.accumulate(x.chunks[axis][:-1])),
            }
            aligned[axis] = tuple(np.diff(sorted(ends)).tolist())
        elif 0 in x.chunks[axis]:
            aligned[axis] = tuple(filter(None, x.chunks[axis])) or (0,)
    x = x.rechunk(aligned) if x.ndim else x
    spanned = [axis for axis in range(x.ndim) if is_whole[axis] and x.numblocks[axis] > 1]
    if spanned and x.size:
        ranges = _pairs(x, sizes, KEEP_RANGE).rechunk(dict.fromkeys(spanned, -1))
        parts = [ranges.shape[axis] if axis in spanned else 1 for axis in range(x.ndim)]
        table = _pairs(ranges, (*parts, 2), choice.rule)[..., 0, :]
    else:
        table = _pairs(x.rechunk(dict.fromkeys(spanned, -1)) if spanned else x, sizes, choice.rule)

    def column(number: int, dtype: Any) -> Any:
        meta = da.utils.meta_from_array(x, x.ndim, dtype)
        options = {"drop_axis": x.ndim, "meta": meta, "token": "jittensor_scales", "choice": choice}
        values = da.map_blocks(_column_of_chunk, table, column=number, wanted=dtype, **options)
        return values.reshape(()) if choice.is_single else values

    scale = column(0, choice.scale_dtype)
    zero_point = 0 if choice.zero_dtype is None else column(1, choice.zero_dtype)
    args = args._replace(scale=scale, zero_point=zero_point, block=sizes)
    codes = lazily(request._replace(operation=quantize.QUANTIZE, x=x, args=args), outline)
    return Quantized(codes, scale, zero_point)
