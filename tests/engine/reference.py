"""Moves and conversions carried out slowly by NumPy, as the oracle for every back end."""

import ml_dtypes
import numpy as np

from jittensor_kernels.move import DESTINATION


def number_type(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def is_integer(dtype):
    return "int" in dtype.name


def offsets(loops, field):
    """Return one of the loops' strides summed at every position, in row-major order."""
    total = np.zeros(1, np.int64)
    for loop in loops:
        total = np.add.outer(total, np.arange(loop.extent) * getattr(loop, field)).ravel()
    return total


def saturate(values, dtype):
    """Return whole floats as integers of `dtype`, with NaN as 0."""
    limits = ml_dtypes.iinfo(dtype)
    values = np.nan_to_num(values.astype(np.float64), nan=0.0)
    high, low = values >= float(limits.max), values <= float(limits.min)
    result = np.where(high | low, 0, values).astype(dtype)
    result[high], result[low] = limits.max, limits.min
    return result


def convert(values, conversion, scale=1, bias=0):
    """Convert native-order `values`, with the multiply and add rounded separately."""
    dtype = number_type(conversion.dst)
    with np.errstate(all="ignore"):
        if conversion.scaled:
            values = values.astype(conversion.arithmetic) * scale + bias
            if is_integer(dtype):
                values = np.rint(values)
            elif "float" in dtype.name and dtype.itemsize == 1:
                highest = float(ml_dtypes.finfo(dtype).max)
                values = values.clip(-highest, highest)
        if values.itemsize == 1 and values.dtype.kind not in "biu":
            # ml_dtypes does not convert between all of its own types.
            values = values.astype(np.int8 if is_integer(values.dtype) else np.float32)
        if is_integer(dtype) and values.dtype.kind not in "biu":
            return saturate(np.trunc(values.astype(np.float64)), dtype)
        if "fn" in dtype.name:  # It has no infinity.
            highest = float(ml_dtypes.finfo(dtype).max)
            values = values.astype(np.float64).clip(-highest, highest)
        return values.astype(dtype)


def run_move(move, buffers):
    """Carry out `move` on `buffers`, which are 1-D uint8 arrays."""
    src = move.src_offset + offsets(move.loops, "src")
    dst = move.dst_offset + offsets(move.dst_loops or move.loops, "dst")
    coef = move.coef_offset + offsets(move.loops, "coef")
    if move.gather:
        table = buffers[move.gather.indices].view(np.int64)
        picked = table[move.index_offset + offsets(move.loops, "index")]
        picked = np.where(picked < 0, picked + move.gather.bound, picked)
        src, coef = src + picked * move.gather.src, coef + picked * move.gather.coef
        # Of the positions that scatter to one place, only the last counts.
        dst, last = np.unique((dst + picked * move.gather.dst)[::-1], return_index=True)
        src, coef = src[::-1][last], coef[::-1][last]
    items = buffers[move.source][src[:, None] + np.arange(move.itemsize)]
    if conversion := move.conversion:
        items = items[:, ::-1] if conversion.swap_src else items
        values = items.copy().view(number_type(conversion.src)).ravel()
        pairs = ()
        if conversion.scaled:
            pairs = buffers[move.coefs].view(conversion.arithmetic).reshape(-1, 2)[coef].T
        items = convert(values, conversion, *pairs).view(np.uint8).reshape(-1, move.dst_itemsize)
        items = items[:, ::-1] if conversion.swap_dst else items
    buffers[DESTINATION][dst[:, None] + np.arange(move.dst_itemsize)] = items
