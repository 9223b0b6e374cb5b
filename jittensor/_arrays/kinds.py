"""Finds the kind of an array, without importing a library that the caller has not."""

import sys
from collections.abc import Callable

import numpy as np

from jittensor._arrays.kind import NUMPY, Kind, UnknownKind
from jittensor_kernels.forks import loading

_MAX_TYPES = 256

known_kinds: dict[type, Kind] = {}
"""By exact type. A type that is missing is for `kind_of`."""

_registered: dict[type, Kind] = {np.ndarray: NUMPY}
_libraries: dict[tuple[str, str], Callable[[], Kind]] = {}
_traits: list[tuple[Callable[[object], bool], Kind]] = []
_UNKNOWN = UnknownKind()


def register(array_type: type, kind: Kind) -> None:
    _registered[array_type] = kind


def register_library(module: str, name: str, make: Callable[[], Kind]) -> None:
    """Say how to make the kind of a library's arrays, once one of them is passed in."""
    _libraries[module, name] = make


def register_trait(fits: Callable[[object], bool], kind: Kind) -> None:
    """Give a kind to the types of no known library whose first array fits a test."""
    _traits.append((fits, kind))


def kind_of(x: object) -> Kind:
    kind = known_kinds.get(type(x))
    if kind is None:
        if len(known_kinds) >= _MAX_TYPES:
            known_kinds.clear()
        with loading():
            kind = known_kinds[type(x)] = _find(x)
    return kind


def _find(x: object) -> Kind:
    for array_type, kind in _registered.items():
        if isinstance(x, array_type):
            return kind
    for (module, name), make in _libraries.items():
        theirs = getattr(sys.modules.get(module), name, None)
        if theirs and isinstance(x, theirs):
            return _registered.setdefault(theirs, make())
    return next((kind for fits, kind in _traits if fits(x)), _UNKNOWN)


def _cupy() -> Kind:
    from jittensor._arrays.cupy_arrays import CupyKind

    return CupyKind()


# A Dask worker imports none of the public names, and its chunks may be CuPy's.
register_library("cupy", "ndarray", _cupy)
