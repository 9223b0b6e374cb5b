"""Scale and bias, as values that broadcast against each input of a call."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from jittensor._call.call import Request
from jittensor._call.scaling import FollowedScaling, Scaling, scaled_axes
from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._geometry.axes import Dim
from jittensor._geometry.tags import Tag
from jittensor._interop.lowering.conversions import Pair
from jittensor._interop.lowering.library import FLOAT64, Array, Library
from jittensor._interop.lowering.moves import evaluated
from jittensor._primitives.expression import Expression
from jittensor._primitives.sources import padded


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
) -> list[Pair]:
    """Return a pair in `dtype` for each input."""
    operation, scaling = request.operation, request.scaling
    assert scaling is not None
    pair: list[Any] = [
        lib.astype(x, dtype) if hasattr(x, "ndim") else x for x in _values(lib, scaling)
    ]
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


def _values(lib: Library, scaling: Scaling | FollowedScaling) -> Pair:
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
