"""Lets a user's `njit` function call ours, and take a `Tensor`.

The user's code only describes its arrays and calls the shipped kernels, so it compiles none.
"""


def register() -> None:
    """Numba calls this before its first compile, as the package's metadata asks it to."""
    # Without this, two arrays that Numba has made would be looked up among the mapped files.
    from numba.core.runtime import nrt

    from jittensor._numba import numpy_names, overloads, tensors  # noqa: F401
    from jittensor_kernels import entry

    entry.numba_owner_type[0] = entry.immortal(nrt.MemInfo)


def register_late() -> None:
    """Do the same from a bare checkout, which has no metadata, when one of our names is first read.

    That may be Numba itself, in the middle of a compile, after it has looked for extensions.
    """
    register()
    from numba.core import compiler_lock, registry

    if compiler_lock.global_compiler_lock.is_locked():
        registry.cpu_target.typing_context.refresh()
