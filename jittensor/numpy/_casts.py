"""Which of NumPy's casts the kernels do with the same result."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jittensor._arrays.kind import Allocator
from jittensor._call.operation import Source
from jittensor._dtypes import DType
from jittensor.numpy._dispatch import ROW_MAJOR, Array, UnsupportedError, run
from jittensor_kernels import entry
from jittensor_kernels.conversions import BY_MEMBERS, conversion_for, part_of

_VECTORIZED = {(np.dtype("f8"), np.dtype("f4")), (np.dtype("c16"), np.dtype("c8"))}


def may_overflow(src: DType, dst: DType, casting: str) -> bool:
    """Refuse a cast that is NumPy's to do, and say whether any other can overflow a float."""
    if (verdict := _may_overflow(src, dst, casting)) is None:
        raise UnsupportedError
    return verdict


@functools.lru_cache(maxsize=256)
def _may_overflow(src: DType, dst: DType, casting: str) -> bool | None:
    """A refusal is None, since a cache would not keep an exception."""
    # NumPy finds the length of a bare "S" from the input, and unfolds a dtype with a shape.
    if not dst.itemsize or dst.shape or not np.can_cast(src, dst, casting):  # type: ignore[arg-type]
        return None
    # The kernels take a pass for each member of an item, where NumPy takes one for all.
    if conversion_for(src, dst, 0) is BY_MEMBERS:
        return None
    if src == dst or (not src.names and np.can_cast(src, dst, "equiv")):
        return False
    if not (
        issubclass(src.type, np.number | np.bool) and issubclass(dst.type, np.number | np.bool)
    ):
        return None
    # The kernels saturate a float that an integer cannot hold, where NumPy wraps it or warns.
    if src.kind == "f" and dst.kind in "iu":
        return None
    if dst.kind not in "fc" or src.kind == "b":
        return False
    highest = np.iinfo(src).max if src.kind in "iu" else float(np.finfo(src).max)
    return highest > float(np.finfo(dst).max)


def run_narrowing(
    source: Source,
    out: Array | None,
    dtype: DType,
    allocate: Allocator = ROW_MAJOR,
    inputs: Sequence[Array] = (),
) -> Any:
    """Run a cast that may overflow. If it might have, NumPy repeats it and reports as it is told.

    So the `inputs` must survive a write to `out`. The kernels also report no underflow.
    """
    if np.geterr()["under"] != "ignore":
        raise UnsupportedError
    if out is not None and inputs and any(np.may_share_memory(x, out) for x in inputs):
        raise UnsupportedError
    result = run(source, None if out is None else out.shape, out, dtype, allocate)
    width, magnitude, infinity = _infinity_bits(dtype)
    if entry.has_bits(result.ravel("K"), width, magnitude, infinity):
        raise UnsupportedError
    return result


def is_one_loop(x: Array, out: Array | None, dtype: DType) -> bool:
    """Say whether NumPy narrows at the speed of memory, so that our search could only add time."""
    if x.itemsize < 8 or (x.dtype, dtype) not in _VECTORIZED:
        return False
    if out is None or out.flags.c_contiguous:
        return x.flags.c_contiguous
    return x.flags.f_contiguous and out.flags.f_contiguous


@functools.lru_cache(maxsize=16)
def _infinity_bits(dtype: DType) -> tuple[int, int, int]:
    """Return the width of a dtype's floats, their bits but for the sign, and those of infinity."""
    part = part_of(dtype)
    sign, infinity = np.array([-0.0, np.inf], part).view(f"u{part.itemsize}").tolist()
    return part.itemsize, ~sign, infinity
