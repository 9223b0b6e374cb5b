"""Turns a kernel variant into machine code, with numba-cuda and nvJitLink. It needs no driver."""

import contextlib
import functools
import gc
import importlib.metadata
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import nvjitlink

from jittensor_kernels import cache
from jittensor_kernels.cuda.launch import MAX_THREADS, Buffers, Launch
from jittensor_kernels.forks import loading


class Kernel(NamedTuple):
    ptx: str
    cubin: bytes

    @property
    def name(self) -> str:
        return self.ptx.partition(".entry")[2].partition("(")[0].strip()


def flatten(argument: Any) -> list[int]:
    """Return nested tuples as the parameters that Numba makes of them."""
    if isinstance(argument, tuple):
        return [field for part in argument for field in flatten(part)]
    return [argument]


def compiled(launch: Launch, capability: tuple[int, int]) -> Kernel:
    """Return the kernel of a launch for a GPU of this compute capability."""
    key = f"{_toolchain()} {capability} {launch.variant}"
    if stored := cache.read(key):
        text, _, cubin = stored.partition(b"\0")
        return Kernel(text.decode(), cubin)
    with loading():
        ptx = to_ptx(launch, capability)
    # Numba leaves cycles of caught exceptions, whose frames would keep our callers' arrays alive.
    gc.collect()
    cubin, _ = assemble(ptx, capability)
    cache.write(key, ptx.encode() + b"\0" + cubin)
    return Kernel(ptx, cubin)


def to_ptx(launch: Launch, capability: tuple[int, int]) -> str:
    cuda = _numba_cuda()
    from jittensor_kernels.cuda.device.kernels import kernel_for

    types = tuple(_type_of(each) for each in (Buffers(0, 0, 0, 0, 0, 0), *launch.arguments))
    function = kernel_for(launch.variant).py_func
    ptx: str = cuda.compile_ptx(function, types, cc=capability, launch_bounds=MAX_THREADS)[0]
    return ptx


def assemble(ptx: str, capability: tuple[int, int], *options: str) -> tuple[bytes, str]:
    """Return the machine code, which unlike PTX loads on an older driver, and the linker's log."""
    flags = ["-arch=sm_{}{}".format(*capability), *options]
    linker = nvjitlink.create(len(flags), flags)
    try:
        text = ptx.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel.ptx")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        log = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, log)
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin), log.decode()


@functools.cache
def _toolchain() -> str:
    compiler = importlib.metadata.version("numba-cuda")
    return f"{cache.source_digest('cuda')} {compiler} {nvjitlink.version()}"


def _type_of(argument: Any) -> Any:
    types = _numba_cuda().types
    if not isinstance(argument, tuple):
        return types.int64
    return types.BaseTuple.from_types([_type_of(part) for part in argument], type(argument))


@functools.cache
def _numba_cuda() -> Any:
    # numba-cuda's own deprecated uses of NumPy are nothing that our caller can act on.
    quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with quiet, _row_stack_restored():
        from numba import cuda

        importlib.import_module("numba.cuda.np.arrayobj")
    return cuda


@contextlib.contextmanager
def _row_stack_restored() -> Iterator[None]:
    """NumPy 2.5 dropped `row_stack`, which numba-cuda 0.30 looks up while it loads."""
    if hasattr(np, "row_stack"):
        yield
        return
    vars(np)["row_stack"] = np.vstack
    try:
        yield
    finally:
        del vars(np)["row_stack"]
