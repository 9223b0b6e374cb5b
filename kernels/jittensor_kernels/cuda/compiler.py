"""Turns a kernel variant into machine code, with numba-cuda and nvJitLink. It needs no driver."""

import contextlib
import functools
import gc
import importlib.metadata
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import nvjitlink, nvrtc, nvvm
from cuda.pathfinder import load_nvidia_dynamic_lib

from jittensor_kernels import cache
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cuda.arguments import SLOTS
from jittensor_kernels.cuda.variants import RESIDENT_BLOCKS, THREADS, GpuFamily, GpuVariant
from jittensor_kernels.forks import loading

Capability = tuple[int, int]

_LINKER_ERRORS = (nvjitlink.nvJitLinkError, RuntimeError)
"""The bindings raise a `RuntimeError` for a function that an old library lacks."""


class GpuCode(NamedTuple):
    ptx: str
    cubin: bytes
    """Empty if the driver must compile the PTX itself."""

    @property
    def name(self) -> str:
        return self.ptx.partition(".entry")[2].partition("(")[0].strip()


def target_for(capability: Capability) -> Capability:
    """Return the newest architecture that the compiler knows and a GPU can run."""
    known = known_targets()
    if capability < known[0]:
        raise DeviceError(
            "this GPU has compute capability {}.{}, and the installed CUDA compiler needs {}.{} or "
            "later: the cuda12 extra reaches back to 5.0".format(*capability, *known[0])
        )
    return max(target for target in known if target <= capability)


@functools.cache
def known_targets() -> list[Capability]:
    load_nvidia_dynamic_lib("nvrtc")  # If it is missing, this raises what the others do.
    return sorted(divmod(number, 10) for number in nvrtc.nvrtcGetSupportedArchs()[1])


def compiled(variant: GpuVariant, target: Capability) -> GpuCode:
    """Return a kernel for an architecture that the compiler knows."""
    key = f"{_toolchain()} {os.environ.get('NUMBA_OPT')} {target} {variant}"
    is_ours = variant.family is not GpuFamily.ELEMENTWISE  # No key covers a user's function.
    if is_ours and (stored := cache.read(key)):
        text, _, cubin = stored.partition(b"\0")
        return GpuCode(text.decode(), cubin)
    with loading():
        ptx = to_ptx(variant, target)
    # Numba leaves cycles of caught exceptions, whose frames would keep our callers' arrays alive.
    gc.collect()
    cubin, _ = _assembled_if_possible(ptx, target)
    if is_ours:
        cache.write(key, ptx.encode() + b"\0" + cubin)
    return GpuCode(ptx, cubin)


def to_ptx(variant: GpuVariant, target: Capability) -> str:
    cuda = _numba_cuda()
    from jittensor_kernels.cuda.device.kernels import kernel_for

    # The host program's settings for its own kernels must not shape ours.
    forced, cuda.config.FORCE_CUDA_CC = cuda.config.FORCE_CUDA_CC, None
    try:
        ptx, _ = cuda.compile_ptx(
            kernel_for(variant).py_func,
            (),
            cc=target,
            debug=False,
            opt=True,
            launch_bounds=(THREADS, RESIDENT_BLOCKS),
        )
    except KeyError as error:
        if not (error.args and isinstance(missing := error.args[0], np.ufunc)):
            raise
        raise DeviceError(
            f"numba-cuda cannot compile np.{missing.__name__}: use an operator or the math module"
        ) from None
    finally:
        cuda.config.FORCE_CUDA_CC = forced
    if not re.search(r"\.target sm_{}{}\b".format(*target), ptx):
        raise DeviceError("numba-cuda did not compile for sm_{}{} as asked".format(*target))
    return _with_arguments(ptx)


def _with_arguments(ptx: str) -> str:
    """Make the constant array that a kernel reads its parameter.

    Numba cannot declare a parameter that is an array, and only an array can be indexed at run time.
    """
    ptx, arrays = re.subn(r"\.extern \.const [^;]* arguments\[\d+\];", "", ptx)
    parameter = f".param .align 16 .b8 arguments[{8 * SLOTS}]"
    ptx, entries = re.subn(r"(\.entry \S+)\(\s*\)", rf"\1({parameter})", ptx)
    if ".const .align" in ptx:
        # A user's function has a table of its own. Its kernel reads each argument by name.
        ptx = re.sub(r"ld\.const\.(?=[^;]*\[arguments\b)", "ld.param.", ptx)
        is_converted = not re.search(r", arguments\b", ptx)
    else:
        ptx = ptx.replace("ld.const.", "ld.param.")
        is_converted = ".const" not in ptx
    if (arrays, entries) != (1, 1) or not is_converted:
        raise DeviceError("this release of the CUDA compiler lays out kernels in an unknown way")
    return ptx


def _assembled_if_possible(ptx: str, target: Capability) -> tuple[bytes, str]:
    """Return what `assemble` does, or no code and the reason.

    The process has one nvJitLink. If PyTorch loaded it, it may be older than the NVVM that wrote
    the PTX. Our kernels need no recent instruction, so they may declare the older PTX version.
    """
    try:
        return assemble(ptx, target)
    except DeviceError as error:
        log = str(error)
    if known := re.search(r"current version is '([\d.]+)'", log):
        with contextlib.suppress(DeviceError):
            return assemble(re.sub(r"\.version \S+", f".version {known[1]}", ptx, count=1), target)
    return b"", log


def diagnosis(code: GpuCode) -> str:
    """Name the compilers of a kernel that the driver refuses, with the linker's complaint."""
    release = re.search(r"release ([\d.]+)", code.ptx)
    target = divmod(int(re.findall(r"\.target sm_(\d+)", code.ptx)[0]), 10)
    cubin, log = _assembled_if_possible(code.ptx, target)
    return (
        f"the kernel is from NVVM {release[1] if release else 'of an unknown release'} and "
        f"nvJitLink {_linker_version()}. Upgrade the driver, or install CUDA packages that match it"
    ) + ("" if cubin else f". nvJitLink could not assemble the kernel either: {log}")


def assemble(ptx: str, target: Capability, *options: str) -> tuple[bytes, str]:
    """Return the machine code, which unlike PTX loads on an older driver, and the linker's log."""
    flags = ["-arch=sm_{}{}".format(*target), *options]
    try:
        linker = nvjitlink.create(len(flags), flags)
    except _LINKER_ERRORS as error:
        raise DeviceError(f"{error}, for {' '.join(flags)}") from None
    try:
        text = ptx.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel.ptx")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        log = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, log)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        raise DeviceError(f"{error}\n{log.decode().rstrip(chr(0))}") from None
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin), log.decode()


@functools.cache
def _toolchain() -> str:
    packages = [importlib.metadata.version(name) for name in ("numba", "numba-cuda", "llvmlite")]
    # NVVM gives one version number for many releases, which its size tells apart.
    library = load_nvidia_dynamic_lib("nvvm").abs_path
    load_nvidia_dynamic_lib("nvJitLink")
    libraries = nvvm.version(), library and os.path.getsize(library), _linker_version()
    return f"{cache.source_digest('cuda')} {packages} {libraries}"


def _linker_version() -> str:
    try:
        return "{}.{}".format(*nvjitlink.version())
    except _LINKER_ERRORS:
        return "12.2 or older"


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
