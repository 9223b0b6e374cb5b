"""Integers with a whole scale and bias, which are scaled exactly where floats would round.

Float arithmetic is faster, and is kept wherever it gives the same result.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor._arrays.kinds import kind_of
from jittensor._dtypes import DType, number_of
from jittensor._geometry.views import View
from jittensor_kernels.move import Conversion

_WORD = 2**64
_EXACT_UP_TO = {"float32": 2**24, "float64": 2**53}


def with_integers_kept(pairs: NDArray[np.float64], scale: Any, bias: Any) -> NDArray[Any]:
    """Return `pairs` as objects, with the given numbers, if float64 has rounded any of those."""
    has_integers = any(
        type(each) is not float and each.dtype.kind in "iuO" for each in (scale, bias)
    )
    if not (has_integers and (abs(pairs) >= _EXACT_UP_TO["float64"]).any()):
        return pairs
    kept = pairs.astype(object)
    for column, given in enumerate((scale, bias)):
        if type(given) is not float and given.dtype.kind in "iuO":
            kept[..., column] = given.astype(object)
    return kept


def needs_exact(pairs: NDArray[Any], sources: Sequence[DType], result: DType) -> bool:
    """Say whether these are integers with whole coefficients, which floats might get wrong."""
    if result.kind == "f" and all(each.itemsize < 8 for each in sources):
        return False
    dst, numbers = number_of(result), {number_of(each) for each in sources}
    integers = [src for src in numbers if src and not src.is_float]
    values = pairs.ravel().tolist()
    if not dst or len(integers) < len(numbers) or any(n % 1 or abs(n) >= _WORD for n in values):
        return False
    scale, bias = (int(max(map(abs, values[column::2]), default=0)) for column in (0, 1))
    for src in integers:
        product = scale << src.bits
        if dst.is_integer:  # A product that is further out saturates, however it is rounded.
            product = min(product, (1 << dst.bits) + bias)
        elif dst.is_float and src.size < 8:
            continue
        if product + bias > _EXACT_UP_TO[Conversion(src.name, dst.name).arithmetic]:
            return True
    return False


def table_for(pairs: NDArray[Any], inputs: Sequence[View], dtype: Any, out: Any) -> NDArray[Any]:
    """Return the table that kernels read: pairs of float64, or the words of `Formula.EXACT`."""
    if inputs[0].dtype.kind != "f":
        if dtype is None and out is not None:
            dtype = (out if type(out) is np.ndarray else kind_of(out).destination(out).view).dtype
        if dtype is not None and needs_exact(pairs, [x.dtype for x in inputs], dtype):
            rows = [_words(int(scale), int(bias)) for scale, bias in pairs.reshape(-1, 2).tolist()]
            return np.array(rows, np.uint64).reshape(*pairs.shape[:-1], -1)
    return pairs.astype(np.float64, copy=False)


def _words(scale: int, bias: int) -> tuple[int, int, int, int]:
    return abs(scale), scale < 0, bias % _WORD, bias // _WORD % _WORD
