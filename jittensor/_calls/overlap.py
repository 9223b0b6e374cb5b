"""Whether arrays share bytes. NumPy solves this from addresses and strides, reading nothing."""

from typing import Any

import numpy as np
from numpy.exceptions import TooHardError
from numpy.typing import NDArray

from jittensor._arrays.operand import Operand, ndarray_at
from jittensor._geometry.form import Form

_MAX_WORK = 100_000
"""The exact answer can take exponential time. Past this many steps we assume an overlap."""


def overlaps(first: Operand, second: Operand) -> bool:
    return _share(ndarray_at(first), ndarray_at(second))


def check_no_self_overlap(out: Form) -> None:
    if not out.nbytes or _is_nested(out):
        return
    array = ndarray_at(Operand(1 - out.view.span(0)[0], out, None))
    # Two positions that collide first differ on some axis, and can be shifted to start it at 0.
    for _ in out.shape:
        if _share(array[:1], array[1:]):
            raise ValueError(
                f"cannot write to shape {out.shape} with strides {out.strides}, whose "
                f"{out.dtype.itemsize}-byte items overlap one another: use an array that gives "
                "each item its own memory"
            )
        array = array[0, ...]


def _is_nested(form: Form) -> bool:
    """Say whether each axis steps over all of the smaller ones, as almost every array's does."""
    covered = form.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, form.strides), form.shape, strict=True)):
        if extent > 1 and stride < covered:
            return False
        covered += stride * (extent - 1)
    return True


def _share(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_MAX_WORK))  # type: ignore[arg-type]
    except (TooHardError, OverflowError):
        return True
