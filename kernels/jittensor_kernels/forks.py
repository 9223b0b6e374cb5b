"""Keeps a fork from landing in an import or a compile, whose locks the child could never take."""

import contextlib
import logging  # noqa: F401 (see the end)
import os
import sys
import threading

loading = threading.RLock()
"""Held around every import and compile that waits for a first call. A fork waits for it."""

_held = contextlib.ExitStack()


def _before_fork() -> None:
    """Also wait for the program's own use of Numba and LLVM, in the order that they lock."""
    _held.enter_context(loading)
    numba = sys.modules.get("numba.core.compiler_lock")
    if numba_lock := getattr(numba, "global_compiler_lock", None):
        _held.enter_context(numba_lock)
    llvm = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    if llvm is not None:
        _held.enter_context(llvm._lock)


def _after_fork() -> None:
    _held.pop_all().close()


# The last to register runs first. If `logging` did, it would hold its lock while we waited for a
# compile that needs it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
