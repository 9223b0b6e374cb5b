"""A whole call in standard operators: convert each input, and lower the operation's primitives."""

from collections.abc import Sequence
from typing import Any

from jittensor._call.call import Request
from jittensor._call.refusals import mixed_dtypes_error, scaled_integers_error
from jittensor._dtypes import DType, as_dtype, number_of
from jittensor._interop.lowering.coefficients import coefficients
from jittensor._interop.lowering.conversions import Pair, WholePair, converted
from jittensor._interop.lowering.library import Array, Library
from jittensor._interop.lowering.low_precision import LOW_PRECISION
from jittensor._interop.lowering.moves import evaluated
from jittensor._primitives import forms, steps
from jittensor._primitives.expression import Expression

_TAKE_A_PART = steps.Select, steps.Slice, steps.Diagonal, forms.Gather, forms.GatherAlong


def lowered(lib: Library, request: Request, arrays: Sequence[Array], dtype: DType) -> Array:
    """Return the result of a call on these arrays, which may be a view of one.

    It is of `dtype`, but for a type of under 8 bits, whose codes come as uint8.
    """
    operation, scaling, inputs = request.operation, request.scaling, expressions_of(arrays)
    if operation.name in LOW_PRECISION:
        return LOW_PRECISION[operation.name](lib, arrays[0], request.args, dtype)
    expression = operation.expression(inputs, request.args)
    pairs: list[Pair | WholePair | None] = [None] * len(arrays)
    if scaling is not None:
        pairs[:] = coefficients(lib, request, inputs, dtype)
    if operation.updates:
        pairs[0] = None
    # A small part of a large input is converted after it is taken, if all its items are alike.
    is_part = isinstance(expression.primitive, _TAKE_A_PART) and not expression.inputs[0].inputs
    if is_part and not (scaling and scaling.dim is not None):
        return converted(lib, evaluated(lib, expression, arrays), dtype, pairs[0])
    arrays = [converted(lib, x, dtype, pair) for x, pair in zip(arrays, pairs, strict=True)]
    return evaluated(lib, expression, arrays)


def expressions_of(arrays: Sequence[Array]) -> list[Expression]:
    return [Expression.of_input(n, x.shape, as_dtype(x.dtype)) for n, x in enumerate(arrays)]


def result_dtype(request: Request, arrays: Sequence[Array]) -> DType:
    """Return the dtype of a new result, by the rules of an eager call."""
    first = as_dtype(arrays[0].dtype)
    if request.dtype is not None:
        return as_dtype(request.dtype)
    if request.operation.updates:
        return first
    for x in arrays:
        if x.dtype != arrays[0].dtype:
            views: Any = tuple(expressions_of([arrays[0], x]))
            raise mixed_dtypes_error(views, views[1])
    if request.scaling is not None and (number := number_of(first)) and not number.is_float:
        raise scaled_integers_error(first)
    return first


def check_untagged(request: Request) -> None:
    if any(request.operation.fixed_tag or ()):
        raise TypeError(
            "a plan with a layout cannot be traced or differentiated: "
            "plan without one, and name axes by number or source="
        )
