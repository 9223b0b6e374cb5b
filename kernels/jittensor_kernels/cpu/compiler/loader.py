"""Turns the name of a kernel into the address of its machine code.

Kernels are self-contained C functions, so they load without Numba.
"""

import ctypes
import functools
from typing import Any

from jittensor_kernels.cpu.compiler.store import machine_code
from jittensor_kernels.cpu.host import host
from jittensor_kernels.cpu.kernel import Kernel, MachineCode
from jittensor_kernels.cpu.toolchain import llvm
from jittensor_kernels.forks import loading

_loaded: dict[Kernel, int] = {}


def load(kernel: Kernel) -> int:
    """Return the address of a member of the catalogue."""
    if kernel not in _loaded:
        with loading():
            _engine()  # If no code may run here, that is the error, and not a failed compile.
        code = machine_code(kernel, host())
        with loading():
            if kernel not in _loaded:
                _loaded[kernel] = link(code)
    return _loaded[kernel]


def link(code: MachineCode) -> int:
    """Put machine code in memory for good, and return the address of its function."""
    with loading():
        engine = _engine()
        for name in code.imports:
            _provide(name)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
        engine.finalize_object()
        return int(engine.get_function_address(code.symbol))


@functools.cache
def _engine() -> Any:
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise OSError(
            error.errno,
            "jittensor cannot run its kernels, since this process may not make memory executable. "
            "Lift that rule for it, such as systemd's MemoryDenyWriteExecute or SELinux's execmem",
        ) from error
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(host().triple).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    # Workers run this code until the process ends, so it is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


@functools.cache
def _provide(name: str) -> None:
    """Tell LLVM where a function of CPython's is. It aborts at a name that it cannot find."""
    if function := getattr(ctypes.pythonapi, name, None):
        llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    elif not llvm.address_of_symbol(name):
        raise ImportError(f"a kernel calls {name}, which this Python does not export")
