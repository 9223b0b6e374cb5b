"""The address of a NumPy array's data, several times faster than `array.ctypes.data`."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's ABI puts the data pointer straight after the object header.
_DATA_FIELD = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


def _from_data_field(array: NDArray[Any]) -> int:
    return _word_at(id(array) + _DATA_FIELD).value


def _from_ctypes(array: NDArray[Any]) -> int:
    return array.ctypes.data


def _reader() -> Callable[[NDArray[Any]], int]:
    sample = np.empty(2)[1:]
    return _from_data_field if _from_data_field(sample) == _from_ctypes(sample) else _from_ctypes


address_of = _reader()
