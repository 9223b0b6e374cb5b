"""Builds moves from NumPy views, and checks them on a GPU against the reference."""

import functools
import math
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from jittensor_kernels.address import address_of
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.backends import backend_for
from jittensor_kernels.cuda import runtime
from jittensor_kernels.cuda.schedule import schedule
from jittensor_kernels.move import DESTINATION, ITEMSIZES, Loop, Move
from jittensor_kernels.simplify import simplify
from tests.engine.reference import number_type, offsets, run_move

ROOT = Path(__file__).parents[2]


def environment(**variables):
    """Return the environment for a process that imports this checkout."""
    return (
        os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "kernels")])} | variables
    )


@functools.cache
def tier():
    """Return what "cuda" is in this process: simulator, fake, hardware, or None."""
    try:
        runtime.device_count()
    except DeviceError:
        return None
    if runtime.is_simulated():
        return "simulator"
    return "fake" if "tests.cuda.fake.plugin" in sys.modules else "hardware"


def only(*tiers):
    # Unlike `skipif`, `skip` is reported once for a whole file.
    reason = f"runs where CUDA is {' or '.join(each or 'absent' for each in tiers)}"
    return pytest.mark.skipif(False, reason="") if tier() in tiers else pytest.mark.skip(reason)


ANY_GPU = only("hardware", "simulator", "fake")
COMPILED = only("hardware", "fake")


def dense(shape, size):
    return [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def permute(shape, dims, size=0, conversion=None, coef_axis=None, **fields):
    """Return the move of `np.transpose(x, dims)`, for dense `x` and a dense result."""
    size = ITEMSIZES[conversion.src] if conversion else size
    extents = [shape[dim] for dim in dims]
    src = dense(shape, size)
    dst = dense(extents, ITEMSIZES[conversion.dst] if conversion else size)
    loops = [
        Loop(shape[dim], src[dim], dst[i], int(dim == coef_axis)) for i, dim in enumerate(dims)
    ]
    if conversion and conversion.scaled:
        fields = {"coefs": 2} | fields
    return Move(tuple(loops), size, conversion=conversion, **fields)


def strided(loops, size, src=0, dst=0, **fields):
    """Return a move whose lowest addresses are `src` and `dst`, whatever its strides' signs."""
    loops = tuple(Loop(*loop) for loop in loops)

    def rise(field):
        return -sum(min(getattr(loop, field), 0) * (loop.extent - 1) for loop in loops)

    return Move(loops, size, 1, src + rise("src"), dst + rise("dst"), **fields)._replace(
        coef_offset=rise("coef"), index_offset=rise("index")
    )


def launch_of(move):
    move = simplify(move)
    return schedule(move, move.src_offset, move.dst_offset)


def buffers_for(moves, rng):
    """Return random buffers that end exactly where the moves do."""
    sizes, tables = {}, {}
    for move in moves:
        gather, conversion = move.gather, move.conversion
        last = gather.bound - 1 if gather else 0
        read = move.src_offset + offsets(move.loops, "src").max() + move.itemsize
        read += max(last * gather.src, 0) if gather else 0
        written = move.dst_offset + offsets(move.dst_loops or move.loops, "dst").max()
        for number, end in ((move.source, read), (DESTINATION, written + move.dst_itemsize)):
            sizes[number] = max(sizes.get(number, 0), end)
        if gather:
            count = move.index_offset + offsets(move.loops, "index").max() + 1
            tables[gather.indices] = rng.integers(0, gather.bound, count)
        if conversion and conversion.scaled:
            count = move.coef_offset + offsets(move.loops, "coef").max() + 1
            count += last * gather.coef if gather else 0
            # With a power of two as the scale, fusing the multiply and add changes nothing.
            pairs = [2.0 ** rng.integers(0, 3, count), rng.integers(-8, 8, count) / 2]
            tables[move.coefs] = np.stack(pairs, 1).astype(conversion.arithmetic)
    buffers = {number: rng.integers(0, 256, size, np.uint8) for number, size in sizes.items()}
    buffers |= {number: table.ravel().view(np.uint8) for number, table in tables.items()}
    return [buffers.get(number, np.zeros(1, np.uint8)) for number in range(max(buffers) + 1)]


def download(address, nbytes, index=0, stream=runtime.LEGACY_STREAM):
    host = np.empty(nbytes, np.uint8)
    runtime.gpu(index).transfer(address_of(host), address, nbytes, stream)
    return host


def check(*phases, buffers=None, index=0):
    """Run phases, each a move or a list of them, and compare every byte of the destination."""
    phases = [[phase] if isinstance(phase, Move) else phase for phase in phases]
    moves = [move for phase in phases for move in phase]
    buffers = buffers or buffers_for(moves, np.random.default_rng(0))
    # Allocations are whole words, so only a guard shows a write just past the end.
    buffers = [np.append(buffers[DESTINATION], np.full(16, 0xA5, np.uint8)), *buffers[1:]]
    backend = backend_for(f"cuda:{index}")
    memories = [backend.upload(buffer) for buffer in buffers]
    backend.prepare(phases).run([memory.address for memory in memories])
    actual = download(memories[DESTINATION].address, len(buffers[DESTINATION]), index)
    for move in moves:
        run_move(move, buffers)
        _unify_nans(move, actual, buffers[DESTINATION])
    np.testing.assert_array_equal(actual, buffers[DESTINATION], err_msg=str(phases)[:2000])


def _unify_nans(move, *destinations):
    """Which NaN a conversion gives is up to the hardware."""
    conversion = move.conversion
    if not conversion or "float" not in conversion.dst:
        return
    if conversion.src == conversion.dst and not conversion.scaled:
        return
    starts = move.dst_offset + offsets(move.dst_loops or move.loops, "dst")
    places = starts[:, None] + np.arange(move.dst_itemsize)[:: -1 if conversion.swap_dst else 1]
    for destination in destinations:
        values = np.ascontiguousarray(destination[places]).view(number_type(conversion.dst))
        with np.errstate(invalid="ignore"):
            destination[places[np.isnan(values).ravel()]] = 0xFF
