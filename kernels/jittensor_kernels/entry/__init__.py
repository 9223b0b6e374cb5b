"""The way into native code: builtins that read arrays themselves, so nothing is planned in Python.

The modules of `entry.native` say what each one takes. A name here stands for a function that loads
the builtin at its first call, and then for the builtin itself. So write `entry.run(...)`, and never
import `run` itself.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.conversions import conversion_for
from jittensor_kernels.forks import loading
from jittensor_kernels.record import WORD, Words, permanent
from jittensor_kernels.structs import (
    HEADER,
    HOLDS_OBJECTS,
    TUPLE_HEADER,
    VIEWED_OBJECT,
    WRITEABLE,
    ArrayStruct,
    DtypeStruct,
    Known,
)

_FASTCALL = 0x80
_NEW_FROM_DESCR, _EQUIV_TYPES, _SET_BASE_OBJECT = 94, 182, 282
"""Places in NumPy's table of C functions, which its ABI fixes."""


class Refusal(Exception):
    """Nothing was written. The arguments are a `Reason`, an input's number, a rank and a shape."""


def c_api(name: str, result: Any, *arguments: Any) -> Any:
    """Bind a function afresh, since `ctypes.pythonapi` shares its signatures with everyone."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


capsule_pointer = c_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


def immortal(thing: object) -> int:
    """Return an object's address, for native code that may run while the interpreter exits."""
    c_api("Py_IncRef", None, ctypes.py_object)(thing)
    return id(thing)


paging_bytes = Words(permanent(WORD))
"""The word that `Known.paging_bytes` points to. The front end sets it from its memory limit."""
paging_bytes[0] = sys.maxsize


numba_owner_type = Words(permanent(WORD))
"""The word that `Known.numba_owner_type` points to."""


def _check_structs() -> None:
    base = np.zeros((4, 6), ">i2")
    sample, number = base[1:, ::2], 1.5
    array, dtype = ArrayStruct(id(sample) + HEADER), DtypeStruct(id(sample.dtype) + HEADER)
    entries, view = (base, sample), base.data
    # A pointer is followed only once the fields beside it have proved right.
    if not (
        Words(id(entries) + HEADER)[0] == len(entries)
        and Words(id(entries) + TUPLE_HEADER)[1] == id(sample)
        and Words(id(view) + HEADER)[VIEWED_OBJECT] == id(base)
        and Words(id(sample) + HEADER)[-1] == id(np.ndarray)
        and ctypes.c_double.from_address(id(number) + HEADER).value == number
        and (array.data, array.rank & 0xFF) == (sample.ctypes.data, 2)
        and (array.base, array.dtype) == (id(base), id(sample.dtype))
        and array.flags & 0xFFFF == sample.flags.num & 0xFFFF | WRITEABLE
        and (array.shape[0], array.strides[1]) == (3, 4)
        and (dtype.itemsize, dtype.letters & 0xFF_FFFF) == (2, int.from_bytes(b"ih>", "little"))
        and DtypeStruct(id(np.dtype(object)) + HEADER).flags & ~dtype.flags & HOLDS_OBJECTS
        and sys.byteorder == "little"
    ):
        raise RuntimeError(
            f"jittensor cannot read the arrays of NumPy {np.__version__} on Python "
            f"{sys.version.split()[0]}: upgrade jittensor, or use an earlier release of those"
        )


def _known() -> NDArray[np.int64]:
    _check_structs()
    words = np.zeros(Known.nbytes // WORD, np.int64)
    known = Known(address_of(words))
    kinds = np.ndarray, tuple, list, float, int, bytes, bytearray, memoryview
    things = {
        "none": None,
        "false": False,
        **{f"{kind.__name__}_type": kind for kind in kinds},
        **{name: np.dtype(name) for name in ("uint8", "int64", "float32", "float64")},
        "refusal_type": Refusal,
        "conversion_for": conversion_for,
    }
    for name, thing in things.items():
        setattr(known, name, immortal(thing))
    functions = Words(capsule_pointer(np._core.multiarray._ARRAY_API, None))  # type: ignore[attr-defined]
    known.new_array, known.set_base = functions[_NEW_FROM_DESCR], functions[_SET_BASE_OBJECT]
    known.are_equivalent, known.paging_bytes = functions[_EQUIV_TYPES], paging_bytes
    known.numba_owner_type = numba_owner_type
    return words


def loaded(name: str) -> tuple[int, NDArray[np.int64]]:
    """Return the address of a module of `entry.native`, and the `Known` record that it needs."""
    with loading():
        from jittensor_kernels.cpu import catalogue, runtime
        from jittensor_kernels.cpu.compiler import loader
    words = _known()
    if name in ("run", "compiled", "elementwise"):
        known = Known(address_of(words))
        known.execute, known.engine = runtime.entry_point()
    return loader.load(catalogue.ENTRY_POINTS[name]), words


def _builtin(name: str) -> Callable[..., Any]:
    address, words = loaded(name)
    method = Words(permanent(4 * WORD))
    method[0], method[2] = permanent(WORD + len(name)), _FASTCALL
    ctypes.memmove(method[0], name.encode(), len(name))
    method[1] = address
    new = c_api("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
    builtin: Callable[..., Any] = new(method.address, words, __name__)
    return builtin


def _on_demand(name: str) -> Callable[..., Any]:
    def first_call(*arguments: Any) -> Any:
        builtin = globals()[name] = _builtin(name)
        return builtin(*arguments)

    return first_call


run, views, pairs, strided = map(_on_demand, ("run", "views", "pairs", "strided"))
has_bits, true_positions = map(_on_demand, ("has_bits", "true_positions"))
elementwise = _on_demand("elementwise")
