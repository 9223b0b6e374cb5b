"""The pieces of a call that packs, unpacks, quantizes or dequantizes."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jittensor._arrays.streams import Queue
from jittensor._call.blocks import Blocks, FoundBlocks
from jittensor._call.operation import PIECES, QUANTIZED, Recipe
from jittensor._checks import Shape, brief, integer
from jittensor._devices.device import CPU
from jittensor._dtypes import FLOAT4_PAIR, DType, as_dtype, number_of
from jittensor._geometry import tags
from jittensor._geometry.axes import axis_of, inverse, replaced
from jittensor._geometry.groups import stretches
from jittensor._geometry.tags import Tag
from jittensor._geometry.views import View
from jittensor_kernels import entry
from jittensor_kernels.conversions import is_swapped
from jittensor_kernels.move import Conversion, Formula
from jittensor_kernels.number import Number

BYTE = np.dtype(np.uint8)

COALESCED_ITEMS = 2**18
"""A GPU's L2 cache delivers fewer, in any order, sooner than a second kernel could be launched."""

_PACKABLE = ", ".join(number.name for number in Number if number.bits < 8)


class Arguments(NamedTuple):
    """What pack, unpack, quantize and dequantize give their recipes. Each uses some of these."""

    scale: Any = None
    zero_point: Any = None
    block: Any = None
    number: Any = None
    """The `Number` to quantize to, or that packed bytes hold."""
    dim: Any = None
    """The packed axis."""
    size: Any = None
    bits: int = 0
    high_first: bool = False
    """Whether the first value of a byte is in its highest bits."""
    bias: Any = None
    codebook: Any = None


def arguments_of(args: tuple[Any, ...]) -> tuple[Arguments, Queue | None]:
    """Name a recipe's arguments, which on a GPU are followed by the call's queue."""
    if type(args) is Arguments:
        return args, None
    count = len(Arguments._fields)
    return Arguments._make(args[:count]), args[count] if len(args) > count else None


def is_high_first(bitorder: Any) -> bool:
    if not isinstance(bitorder, str) or bitorder not in ("little", "big"):
        raise ValueError(f"bitorder must be 'little' or 'big', not {brief(bitorder)}")
    return bitorder == "big"


class Packing(NamedTuple):
    """How values of some shape share bytes. If they do not, `bits` is 0 and there is no axis."""

    values: Shape
    bits: int = 0
    axis: int | None = None
    packs: bool = False
    """Whether the bytes are the result."""

    @property
    def per_byte(self) -> int:
        return 8 // (self.bits or 8)

    @property
    def source(self) -> Shape:
        return self.values if self.packs else self._bytes()

    @property
    def result(self) -> Shape:
        return self._bytes() if self.packs else self.values

    def _bytes(self) -> Shape:
        values, axis = self.values, self.axis
        if axis is None:
            return values
        # Exported to ONNX, a division of sizes rounds toward zero.
        return replaced(values, axis, (values[axis] + self.per_byte - 1) // self.per_byte)


def packing_of(x: View, tag: Tag | None, given: Arguments) -> Packing:
    return Packing(x.shape, given.bits, axis_of(given.dim, x.ndim, tag), True)


def unpacking_of(x: View, tag: Tag | None, given: Arguments) -> Packing:
    if x.dtype not in (BYTE, np.int8, FLOAT4_PAIR):
        raise TypeError(
            f"packed values come in uint8, int8 or float4_e2m1fn_x2, not {x.dtype}: read the words "
            "of GPTQ and AWQ with jittensor.weights.from_gptq and from_awq. A view as uint8 is "
            "right only for little-endian words whose values follow in order along the last axis"
        )
    bits, size = given.bits, given.size
    axis, per_byte = axis_of(given.dim, x.ndim, tag), 8 // bits
    most = x.shape[axis] * per_byte
    length, least = most if size is None else integer(size, "size"), most - per_byte + 1
    if size is not None and not max(least, 0) <= length <= most:
        raise ValueError(
            f"the {x.shape[axis]} bytes along axis {axis} hold from {max(least, 0)} to {most} "
            f"values, not size={brief(length)}"
        )
    return Packing(replaced(x.shape, axis, length), bits, axis)


def packable(dtype: Any, what: str) -> Number:
    """Return the number type of 2 or 4 bits that a dtype names."""
    dtype = as_dtype(dtype)
    number = Number.float4_e2m1fn if dtype == FLOAT4_PAIR else number_of(dtype)
    if number is None or number.bits >= 8:
        raise TypeError(f"{what} must be one of {_PACKABLE}, not {dtype}")
    return number


def recipe_of(
    x: View,
    tag: Tag | None,
    packing: Packing,
    src: Number,
    dst: Number | None,
    high_first: bool,
    formula: Formula = Formula.AFFINE,
    blocks: Blocks | FoundBlocks | None = None,
    codebook: View | None = None,
    queue: Queue | None = None,
) -> Recipe:
    """`src` and `dst` are the types of the values, the latter by default the result's own."""
    x = x.view(BYTE) if packing.bits and not packing.packs else x.view()
    given, shape = packing.source, packing.result
    high_first &= packing.bits > 0  # Kernels have no route for an order of nothing.

    def list_pieces(result: View) -> list[Any]:
        # These are views of our own, whose shapes no other thread can change.
        if (x.shape, (result := result.view()).shape) != (given, shape):
            raise RuntimeError("an array changed its shape while a call was using it")
        options = packing.bits, packing.packs, high_first, codebook is not None
        finds = isinstance(blocks, FoundBlocks)
        code, pair = _code(x.dtype, src, result.dtype, dst, formula, *options, finds)
        if not result.size:
            return []
        sizes: Shape | None
        if isinstance(blocks, FoundBlocks):
            pairs, sizes, meanings = blocks
        else:
            pairs, sizes = (x, None) if blocks is None else _table(blocks, packing, pair)
            meanings = x if codebook is None else codebook.astype(pair)
        nests = nests_of(
            _coalesced(x, result, queue) if queue else x, result, packing, pairs, sizes
        )
        return [(QUANTIZED, *views, code, meanings) for views in nests]

    tag = tag and tags.after_changing(tag, () if packing.axis is None else (packing.axis,))
    return (PIECES, (x,), list_pieces), shape, tag


def _coalesced(x: View, result: View, queue: Queue) -> View:
    """Return `x` on a GPU with its axes in the result's order, as a copy if that is another.

    The kernels that quantize cannot transpose through shared memory, and a plain copy can.
    """
    order = sorted(range(x.ndim), key=lambda axis: (x.shape[axis] > 1, -abs(result.strides[axis])))
    turned = x.transpose(order)
    steps = [abs(step) for step, n in zip(turned.strides, turned.shape, strict=True) if n > 1]
    # A plan for the CPU is explained with a queue too.
    if x.size < COALESCED_ITEMS or queue.device.name == CPU.name:
        return x
    if not any(0 < step < steps[-1] for step in steps):
        return x
    dense: View = entry.run(turned, None, None, None, None, queue.temporary, queue, True)
    return dense.transpose(inverse(tuple(order)))


@functools.lru_cache(maxsize=1024)
def _code(
    given: DType,
    src: Number,
    made: DType,
    dst: Number | None,
    formula: Formula,
    *options: Any,
) -> tuple[int, DType]:
    """Return a conversion's code, and the type of its pairs. `options` are its last fields."""
    flags = is_swapped(given), is_swapped(made), formula is not Formula.AFFINE
    dst = dst or number_of(made)
    if dst is None or (formula.dequantizes and not dst.is_float):
        raise TypeError(f"cannot dequantize to {made}: choose a float type")
    found = Conversion(src.name, dst.name, *flags, formula, *options)
    return found.code, np.dtype(found.arithmetic)


def _table(blocks: Blocks, packing: Packing, dtype: DType) -> tuple[View, Shape]:
    """Return the pairs, and the size of a block along each axis."""
    pairs, sizes, axis = blocks.pairs(dtype), blocks.sizes, packing.axis
    if axis is None or 1 in (pairs.shape[axis], sizes[axis]) or not sizes[axis] % packing.per_byte:
        return pairs, sizes
    # No nest can follow blocks that end inside a byte.
    return blocks.for_each_value(pairs, axis, packing.values[axis]), replaced(sizes, axis, 1)


def nests_of(
    x: View, result: View, packing: Packing, pairs: View, sizes: Shape | None
) -> list[tuple[View, View, View]]:
    """Return like views of the three arrays, for each way to take one stretch of every axis."""
    # A nest is three offsets and then loops, each an extent and three strides, the packed first.
    nests: list[tuple[Any, ...]] = [(0, 0, 0, (1, 0, 0, 0))]
    values, _, packed_axis, packs = packing
    for axis, length in enumerate(values):
        src, dst, coef, size = x.strides[axis], result.strides[axis], 0, 1
        if sizes and pairs.shape[axis] > 1:
            coef, size = pairs.strides[axis], sizes[axis]
        per_byte = packing.per_byte if axis == packed_axis else 1
        reads, writes = (1, per_byte) if packs else (per_byte, 1)
        before, nests = nests, []
        for value, block, loops, lanes in stretches(length, size, per_byte):
            steps = [
                (extent, count // reads * src, count // writes * dst, blocks * coef)
                for extent, count, blocks in (lanes, *loops)
            ]
            starts = value // reads * src, value // writes * dst, block * coef
            for nest in before:
                own = steps[0] if per_byte > 1 else nest[3]
                moved = nest[0] + starts[0], nest[1] + starts[1], nest[2] + starts[2]
                nests.append((*moved, own, *nest[4:], *steps[1:] * (length > 1)))
    pieces = []
    for src, dst, coef, *loops_of_nest in nests:
        shape, src_steps, dst_steps, coef_steps = zip(*loops_of_nest, strict=True)
        source, part = (
            entry.strided(x, src, shape, src_steps),
            entry.strided(result, dst, shape, dst_steps),
        )
        pieces.append((source, part, entry.strided(pairs, coef, shape, coef_steps)))
    return pieces
