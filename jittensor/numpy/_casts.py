"""Which of NumPy's casts the kernels do with the same result."""

import functools
from collections.abc import Iterable

import numpy as np

from jittensor._dtypes import DType
from jittensor.numpy._dispatch import Array, UnsupportedError

_HALF_INFINITY = 0x7C00


@functools.lru_cache(maxsize=256)
def may_overflow(src: DType, dst: DType, casting: str) -> bool:
    """Refuse a cast that is NumPy's to do, and say whether any other can overflow a float."""
    if not np.can_cast(src, dst, casting):  # type: ignore[arg-type]
        raise UnsupportedError
    if src == dst or (not src.names and np.can_cast(src, dst, "equiv")):
        return False
    if not (
        issubclass(src.type, np.number | np.bool) and issubclass(dst.type, np.number | np.bool)
    ):
        raise UnsupportedError
    # The kernels saturate a float that an integer cannot hold, where NumPy wraps it or warns.
    if (src.kind == "f" and dst.kind in "iu") or (src.kind == "c" and dst.kind != "c"):
        raise UnsupportedError
    if dst.kind not in "fc" or src.kind == "b":
        return False
    highest = np.iinfo(src).max if src.kind in "iu" else float(np.finfo(src).max)
    return highest > float(np.finfo(dst).max)


def before_narrowing(inputs: Iterable[Array], out: Array | None) -> None:
    """The kernels report no underflow, and `after_narrowing` needs the inputs to survive."""
    if np.geterr()["under"] != "ignore":
        raise UnsupportedError
    if out is not None and any(np.may_share_memory(x, out) for x in inputs):
        raise UnsupportedError


def after_narrowing(result: Array) -> Array:
    """An infinity may be an overflow, so have NumPy repeat the cast and report it as it is told."""
    if result.dtype == np.float16:  # NumPy's `isinf` is slow on these.
        infinite = result.view(np.uint16) & 0x7FFF == _HALF_INFINITY
    else:
        infinite = np.isinf(result)
    if np.count_nonzero(infinite):
        raise UnsupportedError
    return result
