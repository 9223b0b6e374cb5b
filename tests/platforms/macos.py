"""Puts Mach-O kernels through the loader on Linux, whose calling convention is the same.

python -m tests.platforms.macos MACHINE
"""

import ctypes
import functools
import platform
import sys
from unittest import mock

import numpy as np

import jittensor as jt
from jittensor_kernels.cpu import host as hosts
from jittensor_kernels.cpu.compiler import loader, store
from jittensor_kernels.cpu.jit import internals
from jittensor_kernels.cpu.toolchain import llvm

MAGIC = bytes.fromhex("cffaedfe")


def pretend(machine):
    """Make the library compile and link for macOS."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    internals.leave_out_python_wrappers()
    # Numba itself must go on compiling for Linux.
    hosts.llvm = mock.Mock(wraps=llvm, get_process_triple=lambda: f"{machine}-apple-darwin23.0.0")
    # On macOS, LLVM drops a symbol's leading underscore before it looks for it.
    loader.llvm = mock.Mock(wraps=llvm, add_symbol=lambda name, at: llvm.add_symbol(f"_{name}", at))
    system = ctypes.CDLL(None)
    for name in "memcpy", "memmove", "memset", "bzero":
        loader.llvm.add_symbol(name, ctypes.cast(getattr(system, name), ctypes.c_void_p).value)
    loader.llvm.add_symbol("__bzero", ctypes.cast(system.bzero, ctypes.c_void_p).value)


def link_one_of_each_module():
    from jittensor_kernels.cpu.catalogue import catalogue
    from jittensor_kernels.cpu.compiler.codegen import compile_kernel
    from jittensor_kernels.cpu.host import host

    # The compiler's processes would not pretend, so each kernel is compiled here when it is needed.
    loader.machine_code = store.machine_code = functools.cache(compile_kernel)
    kernels = list({kernel.module: kernel for kernel in catalogue(host())}.values())
    codes = [store.machine_code(kernel, host()) for kernel in kernels]
    assert all(code.object_file.startswith(MAGIC) for code in codes)
    assert any("PyErr_CheckSignals" in code.imports for code in codes)
    assert all(map(loader.load, kernels))


def run_some():
    x = np.arange(3 << 20, dtype="u4").reshape(1024, 1024, 3)
    for dtype, dims in ("u4", (1, 0, 2)), ("u1", (2, 0, 1)), ("u2", (2, 1, 0)), ("u4", (0, 1, 2)):
        expected = x.astype(dtype).transpose(dims)
        assert np.array_equal(jt.permute(x.astype(dtype), dims), expected)
    assert np.array_equal(jt.copy(x, dtype="f4"), x)


if __name__ == "__main__":
    pretend(sys.argv[1])
    link_one_of_each_module()
    print("linked")
    if sys.argv[1] == platform.machine().replace("aarch64", "arm64"):
        run_some()
        print("ran")
