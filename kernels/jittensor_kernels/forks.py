"""Keeps forks and Ctrl-C out of imports and compiles.

A child could never take their locks, and a Numba that is left half imported never compiles again.
"""

import contextlib
import logging  # noqa: F401 (see the end)
import os
import signal
import sys
import threading
from collections.abc import Iterator

_loading = threading.RLock()
_held = contextlib.ExitStack()


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Surround an import or a compile that waits for a first call. Forks and Ctrl-C wait for it."""
    with _loading, contextlib.ExitStack() as afterwards:
        presses: list[int] = []
        # A program's own handler is left alone, and only the main thread may set one.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            with contextlib.suppress(ValueError):
                signal.signal(signal.SIGINT, lambda number, _: presses.append(number))
                afterwards.callback(_deliver, presses)
        yield


def _deliver(presses: list[int]) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if presses:
        raise KeyboardInterrupt


def _before_fork() -> None:
    """Also wait for the program's own use of Numba and LLVM, in the order that they lock."""
    _held.enter_context(_loading)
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
