"""Keeps forks and signal handlers out of the imports that wait for a first call.

A child could never take their locks, and a library that is left half imported may stay broken.
"""

import contextlib
import logging  # noqa: F401 (see the end)
import os
import signal
import sys
import threading
from collections.abc import Iterator

no_fork = threading.RLock()
"""A fork waits for this too. Hold it briefly, and never while entering `loading`."""

_loading = threading.RLock()
_depth = 0
_held = contextlib.ExitStack()


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Surround an import, or a compile in this process. Forks and signal handlers wait for it."""
    global _depth
    with contextlib.ExitStack() as afterwards, _loading:
        if not _depth:
            hold_handlers(afterwards)
        _depth += 1
        try:
            yield
        finally:
            _depth -= 1


def hold_handlers(afterwards: contextlib.ExitStack) -> None:
    """Note the signals that Python handles, and call their handlers when `afterwards` closes."""
    handlers = {n: each for n in range(1, signal.NSIG) if callable(each := signal.getsignal(n))}
    late = afterwards.enter_context(contextlib.ExitStack())
    with contextlib.suppress(ValueError):  # Only the main thread runs handlers, or sets them.
        for number, handler in handlers.items():
            signal.signal(number, lambda n, frame: late.callback(handlers[n], n, frame))
            afterwards.callback(signal.signal, number, handler)


def _before_fork() -> None:
    """Also wait for the program's own use of LLVM, which a child needs to load a kernel."""
    _held.enter_context(_loading)
    _held.enter_context(no_fork)
    llvm = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    if llvm_lock := getattr(llvm, "_lock", None):
        _held.enter_context(llvm_lock)


def _after_fork() -> None:
    _held.pop_all().close()


# The last to register runs first. If `logging` did, it would hold its lock while we waited for an
# import that needs it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
