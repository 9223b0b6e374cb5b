"""Starts the compiler in a process of its own, and talks to it. `cpu.server` is the other end.

There, no signal, fork or Numba setting of the program can damage a compile, and Numba's memory is
given back afterwards. The child serves one order after another, since Numba takes longer to start
than most kernels take to compile. It leaves when it is idle, or when its input closes.
"""

import _thread
import atexit
import binascii
import contextlib
import errno
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from jittensor_kernels import cache
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel, MachineCode
from jittensor_kernels.cpu.toolchain import build_name, compile_failure, has_memory_limit
from jittensor_kernels.forks import no_fork

MARK = b"jittensor reply "
"""It starts each line of ours. The child's other output only explains a failure."""

_SAME_PYTHON = b"jittensor found its Python"
_START = f"""
import os, sys
if sys.version == sys.argv[1]:
    os.write(1, {_SAME_PYTHON!r} + b"\\n")
    sys.path[:] = sys.argv[2:]
    from jittensor_kernels.cpu.compiler.server import serve
    serve()
"""
_PYTHON_SETTINGS_KEPT = {
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONNOUSERSITE",
    "PYTHONPLATLIBDIR",
    "PYTHONPYCACHEPREFIX",
}
_READ_BYTES = 1 << 16
_PIPE_BYTES = 4096
"""What any pipe holds."""
_SECONDS_TO_LEAVE = 2


class Compilation(NamedTuple):
    kernel: Kernel
    target: Host


Deliver = Callable[[Compilation, MachineCode], None]


class Order(NamedTuple):
    """What to compile, what spare cores may do meanwhile, and how many processes may work."""

    wanted: list[Compilation]
    likely: list[Compilation]
    processes: int


class NoInterpreterError(Exception):
    """This program cannot start a Python like its own: it is frozen, embedded or confined."""


class Child:
    """A compiler process. Its pipes are bare descriptors, which a forked copy can safely close."""

    def __init__(self) -> None:
        self._unread, self._output = bytearray(), bytearray()
        self._pipes: list[int] = []
        self._is_greeted = False
        with no_fork:  # so that a forked copy knows of every pipe that it inherits
            _children.add(self)
            try:
                self._start()
            except BaseException:
                self.close()
                raise
        # This reaps a child that leaves by itself. No thread can start at exit, or at a limit.
        with contextlib.suppress(RuntimeError):
            _thread.start_new_thread(self._process.wait, ())

    def compile(self, order: Order, deliver: Deliver) -> None:
        """Deliver kernels until none is wanted. Raise `EOFError` if the process ends first."""
        if not self._is_greeted and (found := self._receive()) != build_name():
            raise RuntimeError(
                "jittensor or Numba has changed on disk since this program loaded it, so restart "
                f"the program. It has {build_name()}; the compiler found {found}"
            )
        self._is_greeted = True
        self._send(order)
        awaited = set(order.wanted)
        while awaited:
            reply = self._receive()
            if isinstance(reply, Exception):
                raise reply
            deliver(*reply)
            awaited.discard(reply[0])

    def stop(self) -> None:
        """End the process, and wait until it has gone."""
        self._close_pipe(self._orders)
        try:
            # Once it listens, it leaves by itself, and takes its assistants with it.
            self._process.wait(_SECONDS_TO_LEAVE if self._is_greeted else 0.05)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def close(self) -> None:
        for pipe in list(self._pipes):
            self._close_pipe(pipe)
        _children.discard(self)

    def disown(self) -> None:
        """Forget the process in a forked copy, whose pipes would keep it alive."""
        self.close()
        with contextlib.suppress(AttributeError):  # gevent forks while it starts one.
            self._process.returncode = 0

    def why_it_ended(self) -> Exception:
        if not self._is_greeted and _SAME_PYTHON not in self._output:
            return NoInterpreterError()
        status = self._process.returncode
        output = (self._output + self._unread).replace(_SAME_PYTHON, b"").decode(errors="replace")
        cause = f"The compiler's process ended with status {status}. {output.strip()[-2000:]}"
        is_killed = sys.platform != "win32" and status == -signal.SIGKILL
        return compile_failure(cause, is_memory=is_killed or has_memory_limit())

    def _start(self) -> None:
        with contextlib.ExitStack() as its_ends:
            its_input, self._orders = os.pipe()
            its_ends.callback(os.close, its_input)
            self._pipes.append(self._orders)
            self._replies, its_output = os.pipe()
            its_ends.callback(os.close, its_output)
            self._pipes.append(self._replies)
            self._process = _start_python(its_input, its_output)
            # A write to a pipe that nobody reads would end a program that has restored SIGPIPE.
            self._spare_reader = os.dup(its_input)
            self._pipes.append(self._spare_reader)

    def _send(self, order: Order) -> None:
        unsent = pickle.dumps(order)
        if len(unsent) > _PIPE_BYTES:  # It would wait for ever for a child that has gone.
            self._close_pipe(self._spare_reader)
        try:
            while unsent:
                unsent = unsent[os.write(self._orders, unsent) :]
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.EINVAL):  # Windows says the latter.
                raise EOFError from None
            raise

    def _receive(self) -> Any:
        while True:
            while (end := self._unread.find(b"\n")) < 0:
                if not (more := os.read(self._replies, _READ_BYTES)):
                    raise EOFError
                self._unread += more
            line, self._unread = self._unread[: end + 1], self._unread[end + 1 :]
            if line.startswith(MARK):
                return pickle.loads(binascii.a2b_base64(line[len(MARK) :]))
            self._output += line

    def _close_pipe(self, pipe: int) -> None:
        with no_fork:
            if pipe in self._pipes:
                self._pipes.remove(pipe)
                os.close(pipe)


_children: set[Child] = set()
_idle: list[Child] = []


def compile_all(order: Order, deliver: Deliver, idle: list[Child] = _idle) -> None:
    """Carry out an order in the child that waits in `idle`, or in a new one, and leave it there."""
    remaining = dict.fromkeys(order.wanted)

    def tick_off(compilation: Compilation, code: MachineCode) -> None:
        remaining.pop(compilation, None)
        deliver(compilation, code)

    is_retry = False
    while remaining:
        was_idle = bool(idle)
        child = idle.pop() if was_idle else Child()
        try:
            child.compile(order._replace(wanted=list(remaining)), tick_off)
        except BaseException as error:
            has_ended = isinstance(error, EOFError)
            with contextlib.closing(child):
                if has_ended and was_idle:
                    continue
                child.stop()
            if not has_ended:
                raise
            if is_retry:
                raise child.why_it_ended() from None
            is_retry, order = True, order._replace(processes=1)  # Memory may have run short.
        else:
            idle.append(child)


@atexit.register
def stop_all() -> None:
    """End every child. A later compile starts another."""
    _idle.clear()
    for child in list(_children):
        child.stop()


def _start_python(its_input: int, its_output: int) -> "subprocess.Popen[bytes]":
    python = Path(sys.executable or "")
    # To run anything but Python could start the user's program again.
    is_python = python.name.lower().startswith("python") and not hasattr(sys, "frozen")
    if not is_python or not cache.has_sources():
        raise NoInterpreterError
    paths = [os.path.abspath(path) for path in sys.path if path]
    if (root := str(Path(cache.__file__).parents[1])) not in paths:
        paths.insert(0, root)
    settings = {
        name: value
        for name, value in os.environ.items()
        if name in _PYTHON_SETTINGS_KEPT or not name.startswith(("NUMBA_", "LLVMLITE_", "PYTHON"))
    }
    try:
        return subprocess.Popen(
            [str(python), "-P", "-c", _START, sys.version, *paths],
            stdin=its_input,
            stdout=its_output,
            stderr=its_output,
            cwd=python.parent,  # Numba reads a `.numba_config.yaml` in the working directory.
            env=settings | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the program to act on.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        if error.errno is None:  # a signal handler's TimeoutError
            raise
        if error.errno == errno.ENOMEM:
            raise MemoryError("there is no memory for the compiler's process") from error
        raise NoInterpreterError from error
    except TypeError as error:  # gevent starts processes only from the main thread.
        raise NoInterpreterError from error


def _disown_all() -> None:
    _idle.clear()
    for child in list(_children):
        child.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
