"""Finds the kind of an array, without importing a library that the caller has not."""

import sys

import numpy as np

from jittensor._arrays.kind import Kind, NumpyKind
from jittensor_kernels.forks import loading

_MAX_TYPES = 256

_registered: dict[type, Kind] = {np.ndarray: NumpyKind()}
_by_type: dict[type, Kind] = {}


def register(array_type: type, kind: Kind) -> None:
    _registered[array_type] = kind


def kind_of(x: object) -> Kind:
    kind = _by_type.get(type(x))
    if kind is None:
        if len(_by_type) >= _MAX_TYPES:
            _by_type.clear()
        with loading():
            kind = _by_type[type(x)] = _find(x)
    return kind


def _find(x: object) -> Kind:
    for array_type, kind in _registered.items():
        if isinstance(x, array_type):
            return kind
    if isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ())):
        from jittensor._arrays.pytorch import TorchKind

        return TorchKind()
    if isinstance(x, getattr(sys.modules.get("jax"), "Array", ())):
        from jittensor._arrays.jax_arrays import JaxKind

        return JaxKind()
    if isinstance(x, getattr(sys.modules.get("cupy"), "ndarray", ())):
        from jittensor._arrays.cupy_arrays import CupyKind

        return CupyKind()
    return Kind()
