"""CPython's C functions, for native code. An object is its address, and 0 is an error."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I32, I64, Builder, Value
from jittensor_kernels.cpu.jit import intrinsic, njit

VOID = ir.VoidType()


def c_function(name: str, result: Any = I64) -> Callable[..., int]:
    """Return a function whose arguments are all words. A C `int` result is widened."""

    def emitter(builder: Builder, *arguments: Value) -> Value:
        value = emit.call(builder, name, result, *arguments)
        return None if result == VOID else builder.sext(value, I64)

    return intrinsic(emitter)


incref = c_function("Py_IncRef", VOID)
decref = c_function("Py_DecRef", VOID)
"""It ignores 0."""
new_integer = c_function("PyLong_FromLongLong")
integer_value = c_function("PyLong_AsLongLong")
vectorcall = c_function("PyObject_Vectorcall")
_no_memory = c_function("PyErr_NoMemory")
ensure_gil = c_function("PyGILState_Ensure", I32)
restore_gil = c_function("PyGILState_Release", VOID)
check_signals = c_function("PyErr_CheckSignals", I32)
release_gil = c_function("PyEval_SaveThread")
take_gil = c_function("PyEval_RestoreThread", VOID)
malloc = c_function("PyMem_RawMalloc")
free = c_function("PyMem_RawFree", VOID)


@njit
def raise_no_memory() -> int:
    """Set a `MemoryError`, with the GIL or without, and return 0."""
    gil = ensure_gil()
    _no_memory()
    restore_gil(gil)
    return 0
