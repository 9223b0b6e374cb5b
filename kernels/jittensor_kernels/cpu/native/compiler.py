"""Compiles one kernel variant with `njit` into object code that needs nothing of Numba's."""

import contextlib
import gc
import importlib
from collections.abc import Iterator
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.loader import Kernel

# With no reference counts and no exceptions, the code calls nothing in Numba's runtime.
OPTIONS = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "boundscheck": False,
    "no_cpython_wrapper": True,
}


def compile_kernel(kernel: Kernel, host: Host) -> tuple[str, bytes]:
    """Return the name of the kernel's C entry point, and the object file that defines it."""
    result = compile_result(kernel, host)
    _, _, (code, _) = result.library.serialize_using_object_code()
    return result.fndesc.llvm_cfunc_wrapper_name, code


def compile_result(kernel: Kernel, host: Host) -> Any:
    with global_compiler_lock, _jit_enabled(), _collector_paused():
        module = importlib.import_module(f"{__package__}.{kernel.module}")
        function = module.build(host, *kernel.variant)
        arguments = (numba.int64,) * function.__code__.co_argcount
        return numba.njit(numba.void(*arguments), **OPTIONS)(function).overloads[arguments]


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Override `NUMBA_DISABLE_JIT`, since these kernels cannot run as Python."""
    before = numba.config.DISABLE_JIT
    numba.config.DISABLE_JIT = False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = before


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that collecting them as it goes takes a tenth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
