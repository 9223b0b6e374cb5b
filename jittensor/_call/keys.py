"""A key as it is written between brackets, with arrays of any kind, as a recipe takes it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from jittensor._arrays.meanings import check_dims_order, has_dims
from jittensor._arrays.transfer import argument_values
from jittensor._call.call import call, call_tracked
from jittensor._checks import SYMBOLS, brief, integer
from jittensor._dtypes import as_dtype
from jittensor._geometry.indexing import IndexTypeError, is_basic_entry
from jittensor._geometry.selection import axes_taken, is_mask


def routed_key(key: Any, x: object = None) -> tuple[tuple[Any, ...], Callable[..., Any]]:
    """Return a key's entries, each array on the host or else tracked, and the route of its call."""
    given = key if isinstance(key, tuple) else (key,)
    entries = tuple(map(_entry, given))
    if has_dims(x):
        _check_names(given, entries, x.dims)  # type: ignore[attr-defined]
    is_read = all(type(each) is ndarray or is_basic_entry(each) for each in entries)
    return entries, call if is_read else call_tracked


def _check_names(given: tuple[Any, ...], entries: tuple[Any, ...], dims: tuple[Any, ...]) -> None:
    """A key applies by position, so refuse one where xarray's names say something else."""
    taken = [0 if entry is None or entry is ... else axes_taken(entry) for entry in entries]
    axis = 0
    for named, entry, count in zip(given, entries, taken, strict=True):
        if has_dims(named):
            check_dims_order(given, named.dims)
            covered = dims[axis : axis + count]
            if is_mask(entry) and named.dims != covered and {*named.dims} & {*dims}:
                raise ValueError(
                    f"a mask has the dimensions {named.dims}, but lies on {covered}: "
                    "transpose it or move it in the key to agree, or pass its .data"
                )
        axis += len(dims) - sum(taken) if entry is ... else count


def _entry(given: Any) -> Any:
    if type(given) is int or given is None or given is ... or type(given).__name__ in SYMBOLS:
        return given
    if type(given) is slice:
        ends = given.start, given.stop, given.step
        return slice(*[end if end is None else _end(end) for end in ends])
    if hasattr(type(given), "__index__") and not hasattr(given, "shape"):
        return np.array(given) if type(given) is bool else integer(given, "an index")
    if isinstance(given, str | bytes | type):
        raise _type_error(brief(given))
    if getattr(given, "dtype", None) == np.bool_ and _is_lazy(given):
        raise _mask_error("is a Dask array: compute() it first")
    try:
        array = given if type(given) is ndarray else argument_values(given)
    except TypeError as error:
        raise IndexTypeError(f"{brief(given)} cannot be an index: {error}") from None
    if type(array) is not ndarray:
        if (dtype := as_dtype(array.dtype)).kind == "b":
            raise _mask_error("is being traced: pass a list of its values, or integer indices")
        if dtype.kind not in "iu":
            raise _type_error(f"an array of {dtype}")
        return array
    if not array.size and not hasattr(given, "dtype"):
        return array.astype(np.intp)  # An empty list has no dtype of its own.
    if array.dtype.kind not in "biu":
        raise _type_error(f"an array of {array.dtype}" if hasattr(given, "shape") else brief(given))
    return array if array.ndim or array.dtype.kind == "b" else int(array)


def _end(end: Any) -> int:
    return int(end) if type(end) is bool else integer(end, "each part of a slice")


def _is_lazy(x: Any) -> bool:
    return hasattr(x, "__dask_graph__") and x.__dask_graph__() is not None


def _mask_error(fault: str) -> TypeError:
    return TypeError(f"a mask's values decide a shape, so they must be known, but this one {fault}")


def _type_error(what: str) -> IndexTypeError:
    return IndexTypeError(
        f"an index must be an integer of up to 64 bits, a slice, None, ..., or an array of "
        f"integers or booleans, not {what}"
    )
