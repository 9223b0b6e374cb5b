"""LLVM, what shapes a kernel's machine code, and the error for a compile that fails."""

import functools
import sys

from jittensor_kernels import cache

__all__ = ["build_name", "compile_failure", "has_memory_limit", "llvm"]

TESTED = "Numba 0.62 to 0.68"


def has_memory_limit() -> bool:
    """Return whether the process's address space is capped, as by `ulimit -v`."""
    if sys.platform == "win32":
        return False
    import resource

    limits = resource.getrlimit(resource.RLIMIT_AS), resource.getrlimit(resource.RLIMIT_DATA)
    return any(soft != resource.RLIM_INFINITY for soft, _ in limits)


try:
    import llvmlite.binding as llvm
except OSError as error:
    if has_memory_limit():
        raise MemoryError("there is too little address space left to load LLVM") from error
    raise


@functools.cache
def build_name() -> str:
    """Return what a kernel depends on besides its variant and its target.

    Machine code calls nothing of Numba's, so it serves whichever release is installed beside it.
    """
    # Native code reads Python's objects, whose header is larger in a free-threaded build.
    python = f"{sys.implementation.cache_tag}/{object.__basicsize__}"
    return f"{cache.source_digest('cpu')}, {python}"


def compile_failure(cause: str, is_memory: bool = False) -> Exception:
    """Return the error for a compile that failed."""
    from importlib import metadata

    numba = next((found.version for found in metadata.distributions(name="numba")), "missing")
    failed = f"jittensor could not compile a kernel with Numba {numba}"
    if is_memory:
        return MemoryError(f"{failed}, most likely for lack of memory.\n{cause}")
    return RuntimeError(f"{failed}. It is tested with {TESTED}.\n{cause}")
