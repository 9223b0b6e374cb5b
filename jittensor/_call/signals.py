"""Puts off whatever would end the process while a call overwrites its own input.

Python lets only its main thread handle signals, so they are held through the C library. The handler
that stands in is the C function `sigignore`: it makes its signal ignored from then on, which holds
back any repeat, and leaves a mark that we find when we put the old handler back.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from jittensor_kernels.forks import hold_handlers

_REQUESTS_TO_END = "SIGTERM SIGINT SIGHUP SIGQUIT"
_OTHERS_THAT_END = "SIGALRM SIGUSR1 SIGUSR2 SIGABRT SIGPIPE SIGXCPU SIGXFSZ SIGVTALRM SIGPROF"
_ON_LINUX = "SIGIO SIGPWR SIGSTKFLT"

_Action = ctypes.c_size_t * 32
"""Room for any `struct sigaction`. Its first word is the handler."""
_DEFAULT, _IGNORED = int(signal.SIG_DFL), int(signal.SIG_IGN)

_changed = threading.Condition()
_writers: list[int] = []
"""The threads that are inside `uninterrupted`."""
_replaced: dict[int, Any] = {}
"""The action of each held signal, to put back."""
_is_exiting = False


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Make signals and the interpreter's exit wait for the end of a block, on any thread."""
    thread = threading.get_ident()
    with contextlib.ExitStack() as afterwards:
        with _changed:
            # Writers that kept overlapping in time would hold a signal back for ever.
            _changed.wait_for(lambda: thread in _writers or not any(map(_has_come, _replaced)))
            if _is_exiting and threading.current_thread().daemon:
                raise RuntimeError("the interpreter is exiting, and could cut this write short")
            hold_handlers(afterwards)
            _writers.append(thread)
            afterwards.callback(_leave, thread)
            if len(_writers) == 1 and sys.platform != "win32":
                _hold()
        yield


def _leave(thread: int) -> None:
    with _changed:
        _writers.remove(thread)
        if not _writers:
            for number in _put_back():
                os.kill(os.getpid(), number)
            _changed.notify_all()


@functools.cache
def _libc() -> tuple[Any, Any]:
    """Return `sigaction`, which keeps the GIL, and the action that holds a signal."""
    libc = ctypes.PyDLL(None)
    return libc.sigaction, _Action(ctypes.cast(libc.sigignore, ctypes.c_void_p).value or 0)


@functools.cache
def _ending_signals() -> dict[int, bool]:
    """Return each signal that ends a process by default, and whether that is its only use."""
    names = f"{_OTHERS_THAT_END} {_ON_LINUX if sys.platform == 'linux' else ''}".split()
    realtime = range(signal.SIGRTMIN, signal.SIGRTMAX + 1) if hasattr(signal, "SIGRTMIN") else ()
    others = [*[int(getattr(signal, name)) for name in names], *realtime]
    requests = [int(getattr(signal, name)) for name in _REQUESTS_TO_END.split()]
    return dict.fromkeys(others, False) | dict.fromkeys(requests, True)


def _hold() -> None:
    (sigaction, holding), old, default = _libc(), _Action(), _Action()
    for number, is_request in _ending_signals().items():
        sigaction(number, None, old)
        if old[0] == _DEFAULT:
            _replaced[number] = default
        elif old[0] != _IGNORED and (is_request or callable(signal.getsignal(number))):
            _replaced[number] = _Action.from_buffer_copy(old)
        else:  # A handler in native code, such as a profiler's, needs its signals on time.
            continue
        sigaction(number, holding, None)


def _has_come(number: int) -> bool:
    _libc()[0](number, None, now := _Action())
    return bool(now[0] == _IGNORED != signal.getsignal(number))


def _put_back() -> list[int]:
    """Return the signals that came. One that the program has meanwhile set anew stays so."""
    came, now = [], _Action()
    while _replaced:
        (sigaction, holding), (number, old) = _libc(), _replaced.popitem()
        sigaction(number, old, now)
        if now[0] == _IGNORED != signal.getsignal(number):
            came.append(number)
        elif now[0] != holding[0]:
            sigaction(number, now, None)
    return came


@atexit.register
def _wait_for_writers() -> None:
    """The interpreter would end a daemon thread wherever it is."""
    global _is_exiting
    with _changed:
        _is_exiting = True
        _changed.wait_for(lambda: not _writers)


def _forget_writers() -> None:
    global _changed
    _changed = threading.Condition()
    _writers[:] = [thread for thread in _writers if thread == threading.get_ident()]
    if not _writers:
        _put_back()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_writers)
