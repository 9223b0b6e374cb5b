"""Scale and bias, as values that broadcast against each input of a call."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jittensor._call.call import Request
from jittensor._call.exact import needs_exact
from jittensor._call.scaling import Scaling, TrackedScaling, scaled_axes
from jittensor._checks import Shape
from jittensor._dtypes import DType, as_dtype
from jittensor._geometry.axes import Dim
from jittensor._geometry.tags import Tag
from jittensor._interop.lowering.conversions import Pair, WholePair, arithmetic, is_integer
from jittensor._interop.lowering.library import FLOAT64, INT64, Array, Library, is_traced
from jittensor._interop.lowering.moves import evaluated
from jittensor._primitives.expression import Expression
from jittensor._primitives.sources import padded

_LARGE_PAIR = np.full(2, 2.0**63)


class _Placing(NamedTuple):
    """Takes a `Scaling`'s place in an operation's `coefficient_index`."""

    dim: Dim
    length: int | None

    def coefficient_index(self, shape: Shape, tag: Tag | None) -> Expression:
        """Return the coefficients themselves, with a size of 1 on the axes that they are not on."""
        axes = [axis for axis, _ in scaled_axes(self.dim, self.length, shape, tag)]
        spread = tuple([extent if axis in axes else 1 for axis, extent in enumerate(shape)])
        x = Expression.of_input(0, (self.length or 1,), FLOAT64)
        if len(axes) > 1:
            x = padded(x, [(0, math.prod(spread) - x.size)])
        return x.reshape(spread)


def coefficients(
    lib: Library, request: Request, inputs: Sequence[Expression], dtype: DType
) -> Sequence[Pair | WholePair]:
    """Return a pair for each input, in the type that its arithmetic has for a result of `dtype`."""
    scaling, sources = request.scaling, [x.dtype for x in inputs[request.operation.updates :]]
    assert scaling is not None
    values = _values(lib, scaling)
    if (wrapped := _wrapped(lib, scaling, sources, dtype)) is None:
        widest = max((arithmetic(x.dtype, dtype) for x in inputs), key=lambda each: each.itemsize)
        return _placed(lib, request, inputs, values, widest)
    floats = _placed(
        lib, request, inputs, (values[0], values[1] if values[1] is not None else 0.0), FLOAT64
    )
    return list(map(WholePair, floats, _placed(lib, request, inputs, wrapped, INT64)))


def _wrapped(
    lib: Library, scaling: Scaling | TrackedScaling, sources: Sequence[DType], dtype: DType
) -> Pair | None:
    """Return the lowest 64 bits of the scale and the bias, if integers need exact arithmetic."""
    if isinstance(scaling, Scaling):
        if not needs_exact(scaling.pairs, sources, dtype):
            return None
        return _low_words(lib, scaling.pairs[..., 0]), _low_words(lib, scaling.pairs[..., 1])
    both = [x if is_traced(x) and hasattr(x, "ndim") else None for x in scaling[:2]]
    is_whole = all(
        is_integer(as_dtype(x.dtype))
        if x is not None
        else not (is_traced(given) or np.any(given % 1))
        for x, given in zip(both, scaling[:2], strict=True)
    )
    # A traced integer may be of any size.
    if scaling.normalization or not is_whole or not needs_exact(_LARGE_PAIR, sources, dtype):
        return None
    scale, bias = (
        _low_words(lib, given) if x is None else lib.asarray(x)
        for x, given in zip(both, scaling[:2], strict=True)
    )
    return scale, bias


def _low_words(lib: Library, values: Any) -> Array:
    words = [int(n) % 2**64 for n in np.ravel(values).tolist()]
    return lib.asarray(np.array(words, np.uint64).view(INT64).reshape(np.shape(values)))


def _placed(
    lib: Library, request: Request, inputs: Sequence[Expression], values: Pair, dtype: DType
) -> list[Any]:
    """Return the values in `dtype`, shaped to broadcast against each input."""
    operation, scaling = request.operation, request.scaling
    assert scaling is not None
    pair: list[Any] = [lib.astype(x, dtype) if hasattr(x, "ndim") else x for x in values]
    if scaling.dim is None:
        return [(pair[0], pair[1])] * len(inputs)
    placing = _Placing(scaling.dim, next((x.shape[0] for x in pair if _is_vector(x)), None))
    if operation.coefficient_index:
        given = tuple(inputs) if operation.takes_list else inputs[0]
        indices = operation.coefficient_index(given, None, request.args, placing)
    else:
        indices = placing.coefficient_index(inputs[0].shape, None)

    def placed(index: Expression, values: Any) -> Any:
        return evaluated(lib, index, [values]) if _is_vector(values) else values

    indices = indices if operation.takes_list else [indices]
    # The target of an update stands for itself, and is not scaled.
    return [
        (None, None) if index is x else (placed(index, pair[0]), placed(index, pair[1]))
        for index, x in zip(indices, inputs, strict=True)
    ]


def _is_vector(values: object) -> bool:
    return getattr(values, "ndim", 0) > 0


def _values(lib: Library, scaling: Scaling | TrackedScaling) -> Pair:
    if isinstance(scaling, Scaling):
        pairs = scaling.pairs.astype(FLOAT64)
        if scaling.length is None:
            scale, bias = pairs.tolist()
            return scale, None if bias == 0 and math.copysign(1, bias) < 0 else bias
        return lib.asarray(pairs[:, 0]), lib.asarray(pairs[:, 1])
    if scaling.normalization is None:
        scale, bias = (lib.asarray(x) if hasattr(x, "ndim") else x for x in scaling[:2])
        return scale, bias
    xp, (low, high, swap_rb) = lib.xp, scaling.normalization
    mean, std = (lib.astype(lib.asarray(x), FLOAT64) for x in scaling[:2])
    error = ValueError("mean and std must be finite, and std must not be 0")
    std = xp.where(lib.require(xp.isfinite(mean) & xp.isfinite(std) & (std != 0), error), std, 1.0)

    def in_input_order(x: Array) -> Array:
        is_swapped = swap_rb and x.ndim and x.shape[0] > 2
        return xp.concatenate([lib.flip(x[:3], (0,)), x[3:]], 0) if is_swapped else x

    return in_input_order(1 / ((high - low) * std)), in_input_order(
        (low / (low - high) - mean) / std
    )
