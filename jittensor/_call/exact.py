"""Integers with a whole scale and bias, which are scaled exactly where floats would round.

Float arithmetic is faster, and is kept wherever it gives the same result.
"""

import functools
import math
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


@functools.lru_cache(maxsize=256)
def _limits(source: DType, result: DType) -> tuple[int, float, int] | None:
    """Return bounds on a source's values, on a result's, and on the integers that floats hold.

    It is None where float arithmetic is always kept.
    """
    src, dst = number_of(source), number_of(result)
    if not src or not dst or src.is_float or (dst.is_float and src.size < 8):
        return None
    exact_up_to = _EXACT_UP_TO[Conversion(src.name, dst.name).arithmetic]
    return 1 << src.bits, 1 << dst.bits if dst.is_integer else math.inf, exact_up_to


def _rounds(pairs: NDArray[Any], source: DType, result: DType) -> bool:
    """Say whether floats might round these coefficients' results, were they whole."""
    if (limits := _limits(source, result)) is None or not pairs.size:
        return False
    scale, bias = (pairs if pairs.ndim == 1 else abs(pairs).max(0)).tolist()
    # A product past the result's range saturates, however it is rounded.
    product = min(abs(scale) * limits[0], limits[1] + abs(bias))
    return bool(product + abs(bias) >= limits[2])


def needs_exact(pairs: NDArray[Any], sources: Sequence[DType], result: DType) -> bool:
    """Say whether these are integers with whole coefficients, which floats might get wrong."""
    if not any(_rounds(pairs, source, result) for source in set(sources)):
        return False
    are_integers = all(number and not number.is_float for number in map(number_of, sources))
    return are_integers and not any(n % 1 or abs(n) >= _WORD for n in pairs.ravel().tolist())


def table_for(pairs: NDArray[Any], inputs: Sequence[View], dtype: Any, out: Any) -> NDArray[Any]:
    """Return the table that kernels read: pairs of float64, or the words of `Formula.EXACT`."""
    if dtype is None and out is not None:
        dtype = (out if type(out) is np.ndarray else kind_of(out).destination(out).view).dtype
    # One input is the usual case, and is ruled out sooner.
    may_round = dtype is not None and (len(inputs) > 1 or _rounds(pairs, inputs[0].dtype, dtype))
    if may_round and needs_exact(pairs, [x.dtype for x in inputs], dtype):
        rows = [_words(int(scale), int(bias)) for scale, bias in pairs.reshape(-1, 2).tolist()]
        return np.array(rows, np.uint64).reshape(*pairs.shape[:-1], -1)
    return pairs.astype(np.float64) if pairs.dtype.hasobject else pairs


def _words(scale: int, bias: int) -> tuple[int, int, int, int]:
    return abs(scale), scale < 0, bias % _WORD, bias // _WORD % _WORD
