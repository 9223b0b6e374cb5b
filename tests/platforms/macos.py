"""Puts Mach-O kernels through the loader on Linux, whose calling convention is the same.

python -m tests.platforms.macos MACHINE
"""

import ctypes
import platform
import sys

import numpy as np

import jittensor as jt
from jittensor_kernels.cpu.toolchain import llvm

MAGIC = bytes.fromhex("cffaedfe")


def pretend(machine):
    """Make the library compile and link for macOS."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.get_process_triple = lambda: f"{machine}-apple-darwin23.0.0"
    # On macOS, LLVM drops a symbol's leading underscore before it looks for it.
    add_symbol = llvm.add_symbol
    llvm.add_symbol = lambda name, address: add_symbol(f"_{name}", address)
    system = ctypes.CDLL(None)
    for name in "memcpy", "memmove", "memset", "bzero":
        llvm.add_symbol(name, ctypes.cast(getattr(system, name), ctypes.c_void_p).value)
    llvm.add_symbol("__bzero", ctypes.cast(system.bzero, ctypes.c_void_p).value)


def link_one_of_each_module():
    from jittensor_kernels.cpu.catalogue import catalogue
    from jittensor_kernels.cpu.compiler.loader import load_all
    from jittensor_kernels.cpu.compiler.supply import machine_code
    from jittensor_kernels.cpu.host import host

    kernels = list({kernel.module: kernel for kernel in catalogue(host())}.values())
    codes = machine_code(kernels, host()).values()
    assert all(code.object_file.startswith(MAGIC) for code in codes)
    assert any("PyErr_CheckSignals" in code.imports for code in codes)
    assert all(load_all(kernels))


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
