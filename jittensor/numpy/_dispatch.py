"""Chooses between the kernels and NumPy, and runs a call on plain arrays.

A replacement raises wherever it cannot give NumPy's result, and NumPy then gets the same call. So
NumPy raises its own errors, and does the work that the kernels cannot express.
"""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from jittensor._arrays.kind import LITERALS, Allocator
from jittensor._arrays.members import has_gaps
from jittensor._call.operation import Source
from jittensor._call.refusals import recover
from jittensor._checks import Shape
from jittensor._dtypes import DType
from jittensor._interop.torch.dynamo_stubs import keep_out_of_graph
from jittensor_kernels import entry
from jittensor_kernels.entry import Refusal

Array = NDArray[Any]
Function = Callable[..., Any]

ROW_MAJOR = sys.maxsize
"""An allocator that never aligns. An aligned result is a view, and NumPy's own their memory."""


class UnsupportedError(TypeError):
    """The kernels cannot give NumPy's result for this call."""


def replaces(original: Function) -> Callable[[Function], Function]:
    """Give a function the signature and docstring of NumPy's, and NumPy the calls it refuses."""

    def decorate(replacement: Function) -> Function:
        @functools.wraps(original, updated=())
        def function(*args: Any, **kwargs: Any) -> Any:
            try:
                return replacement(*args, **kwargs)
            except (TypeError, ValueError, LookupError, OverflowError):
                pass  # Outside the handler, NumPy's error does not have ours as its context.
            return original(*args, **kwargs)

        function.__module__ = "jittensor.numpy"
        keep_out_of_graph(function)
        return function

    return decorate


def plain(x: Any) -> Array:
    """Return an array, a list or a scalar as an array whose items can be moved as bytes."""
    if type(x) is not ndarray:
        if type(x) is list and (lists := entry.views((x,), 0, True)):
            return lists[0]  # type: ignore[no-any-return]
        if not (type(x) in LITERALS or isinstance(x, int | np.generic)):
            raise UnsupportedError
        x = np.asarray(x)
    if x.dtype.hasobject:
        raise UnsupportedError
    return x  # type: ignore[no-any-return]


def integers(value: Any) -> Any:
    """Return an integer, or nested sequences of them, as Python's own."""
    if type(value) is int:
        return value
    if (given := plain(value)).dtype.kind not in "iu":
        raise UnsupportedError
    return given.tolist()


def axis_number(axis: Any, ndim: int) -> int:
    if type(axis) is bool or not -ndim <= (number := operator.index(axis)) < ndim:
        raise UnsupportedError
    return number % ndim


def destination(out: Any) -> Array:
    """Return `out`, unless writing whole items would overwrite fields that its dtype hides."""
    if type(out) is not ndarray or (out.dtype.names and has_gaps(out.dtype)):
        raise UnsupportedError
    return out


def run(
    source: Source,
    shape: Shape | None = None,
    out: Array | None = None,
    dtype: DType | None = None,
    allocate: Allocator = ROW_MAJOR,
) -> Any:
    """Do the last step of `call`, with a result that is allocated as NumPy would."""
    try:
        return entry.run(source, shape, dtype, out, None, allocate, None, None)
    except Refusal as refusal:
        return recover(refusal.args, source, shape, dtype, out, None, allocate, None)
