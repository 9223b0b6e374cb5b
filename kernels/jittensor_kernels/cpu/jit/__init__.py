"""The decorators of native code: Numba's `njit` and `intrinsic`, with our options.

Native functions take int64, bool, tuples of those, and records (`record_types.py`). They use no
arrays, exceptions or reference counts, so their machine code runs without Numba. A test can call
one like any other Numba function, and `NUMBA_DISABLE_JIT=1` runs them all as Python.
"""

import ctypes
import functools
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import extending, types

from jittensor_kernels.cpu.emit import I64, Builder, Emitter, Routine, Value, define
from jittensor_kernels.cpu.jit import internals
from jittensor_kernels.cpu.jit.record_types import numba_type

Function = TypeVar("Function", bound=Callable[..., Any])

IS_PYTHON = bool(numba.config.DISABLE_JIT)


def njit(function: Function, forceinline: bool = False) -> Function:
    """Compile a function now, for the types of its annotations. LLVM may inline it."""
    *parameters, result = map(numba_type, typing.get_type_hints(function).values())
    options = {"error_model": "numpy", "forceinline": forceinline, **internals.OPTIONS}
    return typing.cast(Function, numba.njit(result(*parameters), **options)(function))


def njit_inline(function: Function) -> Function:
    """Like `njit`, for a function that is always inlined into its callers."""
    return njit(function, forceinline=True)


def specialize(
    function: Callable[..., object], **constants: int | Routine
) -> Callable[..., object]:
    """Return a variant of a kernel. Its last parameters become constants in its object file."""
    return functools.partial(function, **constants)


def intrinsic(emitter: Emitter) -> Callable[..., int]:
    """Make an emitter callable from native code. Records and bools reach it as int64."""
    if IS_PYTHON:
        return lambda *values: _compiled_alone(emitter, len(values))(*map(int, values))

    def write(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        words = [
            context.cast(builder, builder.extract_value(values[0], number), kind, types.int64)
            for number, kind in enumerate(signature.args[0])
        ]
        result = emitter(builder, *words)
        return I64(0) if result is None else result

    def typer(context: Any, *given: Any) -> Any:
        return types.int64(types.StarArgTuple.from_types(given)), write

    typer.__name__ = emitter.__name__
    return typing.cast(Callable[..., int], extending.intrinsic(typer))


@functools.cache
def _compiled_alone(emitter: Emitter, count: int) -> Callable[..., int]:
    """Python cannot run LLVM's instructions, so it calls them as a C function of their own."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = ir.Module()
    define(module, "routine", Routine(emitter, count))
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    engine.finalize_object()
    function = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * (count + 1))(
        engine.get_function_address("routine")
    )
    vars(function)["engine"] = engine  # It owns the code.
    return function
