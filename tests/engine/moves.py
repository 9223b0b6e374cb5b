"""Random moves, and a check of one against the reference with a guard page at each end."""

import ctypes
import itertools
import math
import mmap
import sys

import numpy as np

from jittensor_kernels.cpu import backend
from jittensor_kernels.move import ITEMSIZES, Conversion, Gather, Loop, Move
from tests.engine import reference

DST, SRC, COEFS, INDICES = range(4)
ITEMS = [1, 1, 2, 2, 4, 4, 4, 8, 8, 16, 3, 6, 12, 5, 24, 56, 64, 100]
EXTENTS = [1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 16, 17, 31, 32, 48, 64, 65, 100, 128, 257, 1100]
CONVERSIONS = [
    ("uint8", "float32"),
    ("float32", "float16"),
    ("float32", "int8"),
    ("int16", "float64"),
    ("bfloat16", "float32"),
]

_libc = None if sys.platform == "win32" else ctypes.CDLL(None)


def protect(page):
    """Make any access to the page at this address crash."""
    start, size = ctypes.c_void_p(page), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.byref(ctypes.c_ulong())
        assert ctypes.windll.kernel32.VirtualProtect(start, size, no_access, before)
    else:
        assert _libc.mprotect(start, size, 0) == 0


def fenced(nbytes, at_end):
    """Return bytes that touch an unreadable page at their start, or at their end."""
    page = mmap.PAGESIZE
    size = -(-nbytes // page) * page
    whole = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for guard in (0, page + size):
        protect(whole.ctypes.data + guard)
    start = page + size - nbytes if at_end else page
    return whole[start : start + nbytes]


def random_shape(rng, budget):
    shape = []
    for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8])):
        fitting = [n for n in EXTENTS if n * math.prod(shape) <= budget]
        shape.append(rng.choice(fitting))
    if shape and rng.random() < 0.3:
        shape[-1] *= max(1, budget // math.prod(shape) // rng.choice([1, 2, 3]))
    rng.shuffle(shape)
    return shape


def random_strides(rng, shape, item, odd, may_repeat=False):
    """Strides of a permuted array which, with chance `odd` an axis, is stepped, cut or flipped."""
    order = list(range(len(shape)))
    if rng.random() < 0.8:
        rng.shuffle(order)
    strides, step = [0] * len(shape), item
    for axis in reversed(order):
        if rng.random() < odd:
            step = rng.choice([2 * step, 3 * step, step + item, step + 1])
        strides[axis] = -step if rng.random() < odd else step
        if may_repeat and rng.random() < odd / 2:
            strides[axis] = 0
        else:
            step *= shape[axis]
    return strides


def reach(shape, strides, item):
    """Return the offset of the first item, and the bytes from the lowest to the highest."""
    steps = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    return -sum(min(0, step) for step in steps), sum(map(abs, steps)) + item


def transposing(shape, order, item, flipped=()):
    """Return the move that writes a dense array, permuted and flipped, to a dense array."""
    src = [item * math.prod(shape[axis + 1 :]) for axis in order]
    src = [-stride if axis in flipped else stride for axis, stride in enumerate(src)]
    shape = [shape[axis] for axis in order]
    dst = [item * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return Move(tuple(map(Loop, shape, src, dst)), item, SRC, reach(shape, src, item)[0])


def random_move(rng, budget):
    conversion = None
    item = dst_item = rng.choice(ITEMS)
    if rng.random() < 0.2:
        conversion = Conversion(*rng.choice(CONVERSIONS), scaled=rng.random() < 0.6)
        item, dst_item = ITEMSIZES[conversion.src], ITEMSIZES[conversion.dst]
    shape = random_shape(rng, budget // item)
    src = random_strides(rng, shape, item, rng.choice([0, 0, 0.1, 0.3]), may_repeat=True)
    coef, index = [0] * len(shape), [0] * len(shape)
    if shape and conversion and conversion.scaled and rng.random() < 0.8:
        coef[rng.randrange(len(shape))] = 1
    dst_shape, dst_loops, gather = shape, None, None
    if len(shape) > 1 and rng.random() < 0.05:
        dst_shape = shape[1:] + shape[:1]
    dst = random_strides(rng, dst_shape, dst_item, rng.choice([0, 0, 0, 0.2]))
    src_offset, _ = reach(shape, src, item)
    dst_offset, _ = reach(dst_shape, dst, dst_item)
    if dst_shape is not shape:
        dst_loops = tuple(Loop(n, 0, stride) for n, stride in zip(dst_shape, dst, strict=True))
        dst = [0] * len(shape)
    elif shape and rng.random() < 0.1:
        axis = rng.randrange(len(shape))
        gather = Gather(INDICES, shape[axis], src[axis], coef[axis])
        src[axis], coef[axis], index[axis] = 0, 0, 1
    loops = tuple(map(Loop, shape, src, dst, coef, index))
    return Move(
        loops, item, SRC, src_offset, dst_offset, conversion, COEFS, 0, gather, 0, dst_loops
    )


def scattering(move, rng):
    """Return a plain move with one or two of its axes written where indices say."""
    loops = list(move.loops)
    axis, other = rng.randrange(len(loops)), rng.randrange(len(loops))
    extent, _, dst, _, _ = loops[axis]
    loops[axis] = loops[axis]._replace(dst=0, index=1)
    if other != axis:
        # Either each row has indices of its own, or the indices are a matrix.
        shares_axis = rng.random() < 0.5 and loops[other].dst > 0
        loops[other] = loops[other]._replace(
            index=extent, dst=0 if shares_axis else loops[other].dst
        )
    return move._replace(loops=tuple(loops), gather=Gather(INDICES, extent, 0, 0, dst))


def buffers_for(move, rng, skew=None):
    """Return fenced buffers of exactly the bytes that `move` spans, and the move to run on them."""
    values = np.random.default_rng(rng.getrandbits(32))
    picked = [(move.gather.bound, move.gather.src, move.gather.coef)] if move.gather else []
    read = [(loop.extent, loop.src, loop.coef) for loop in move.loops] + picked
    extents, src, coef = zip(*read, strict=True) if read else ((), (), ())
    written = move.dst_loops or move.loops
    if move.gather:
        written = (*written, Loop(move.gather.bound, 0, move.gather.dst))
    _, src_bytes = reach(extents, src, move.itemsize)
    _, dst_bytes = reach([x.extent for x in written], [x.dst for x in written], move.dst_itemsize)
    # A fenced start is aligned, so some destinations begin a little after it.
    at_end = skew is None and rng.random() < 0.5
    skew = rng.choice([0, 0, 0, 1, 4, 16, 32, 48]) if skew is None else skew
    dst, source = fenced(dst_bytes + skew, at_end), fenced(src_bytes, rng.random() < 0.5)
    dst[:] = 0xA5
    source[:] = np.frombuffer(values.bytes(src_bytes), np.uint8)
    pairs = np.zeros(0)
    if move.conversion:
        # No exponent is all ones and every scale is a power of two: neither NaN payloads nor a
        # fused multiply can change a bit.
        source &= 0x3F
        count = reach(extents, coef, 1)[1]
        pairs = np.stack([2.0 ** values.integers(0, 4, count), values.integers(1, 9, count)], 1)
        pairs = pairs.astype(move.conversion.arithmetic)
    _, index_count = reach([x.extent for x in move.loops], [x.index for x in move.loops], 1)
    indices = values.integers(0, move.gather.bound, index_count) if picked else np.zeros(0)
    tables = [fenced(table.nbytes, True) for table in (pairs, indices)]
    for table, content in zip(tables, (pairs, indices), strict=True):
        table[:] = content.ravel().view(np.uint8)
    move = move._replace(dst_offset=move.dst_offset + skew)
    return move, [dst, source, *tables]


def check_phases(phases, sizes, traffic):
    """Run moves on fenced buffers of these sizes, compare every byte, and return the program."""
    buffers = [fenced(nbytes, at_end=True) for nbytes in sizes]
    for number, buffer in enumerate(buffers):
        buffer[:] = np.random.default_rng(number).integers(64, size=buffer.size)
    expected = [buffers[DST].copy(), *buffers[1:]]
    for move in itertools.chain(*phases):
        reference.run_move(move, expected)
    program = backend.CpuProgram(phases, traffic)
    program.run([buffer.ctypes.data for buffer in buffers])
    assert np.array_equal(buffers[DST], expected[DST]), program.explain()
    return program


def check(move, rng, traffic, skew=None):
    """Run `move` on the CPU, compare every byte of the destination, and return its program."""
    move, buffers = buffers_for(move, rng, skew)
    expected = [buffers[DST].copy(), *buffers[1:]]
    reference.run_move(move, expected)
    program = backend.CpuProgram([[move]], traffic)
    program.run([buffer.ctypes.data for buffer in buffers])
    wrong = np.flatnonzero(buffers[DST] != expected[DST])
    assert not wrong.size, f"{wrong.size} bytes from {wrong[0]}: {move}\n{program.explain()}"
    return program
