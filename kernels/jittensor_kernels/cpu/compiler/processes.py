"""Compiles kernels in child processes, which run `child.py` and exit.

There, no signal, fork or Numba setting of the program can damage a compile, and Numba's memory is
given back afterwards.
"""

import contextlib
import errno
import importlib.util
import itertools
import marshal
import os
import signal
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

from jittensor_kernels import cache
from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.compiler import child
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Codes, Kernel
from jittensor_kernels.cpu.threads.count import usable_cpus
from jittensor_kernels.cpu.toolchain import build_name, compile_failure, has_memory_limit
from jittensor_kernels.forks import no_fork

MAX_PROCESSES = 8
"""Each takes a few hundred megabytes, and more would wait for the largest kernel anyway."""

BATCH_KERNELS = 16

_SETTINGS_KEPT = {
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONPLATLIBDIR",
    "PYTHONPYCACHEPREFIX",
}
# We optimise for the target afterwards. Numba's own passes would tune the code for this processor.
_SETTINGS = {"NUMBA_OPT": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class NoInterpreterError(Exception):
    """This program cannot start a Python like its own: it is frozen, embedded or confined."""


def compile_all(wanted: Collection[Kernel], target: Host) -> Codes:
    """Compile members of the catalogue on every core."""
    batches = _batches(wanted, target)
    try:
        return _run(batches, target, min(usable_cpus(), len(batches), MAX_PROCESSES))
    except MemoryError:
        return _run(batches, target, 1)


def _batches(wanted: Collection[Kernel], target: Host) -> list[bytes]:
    """Keep a module's variants together, since they share the work of Numba."""
    kernels, batches = catalogue(target), []
    modules = [kernel.module if kernel in wanted else None for kernel in kernels]
    for module, run in itertools.groupby(range(len(kernels)), modules.__getitem__):
        numbers = list(run)
        for start in numbers[::BATCH_KERNELS] if module else ():
            batches.append(child.BATCH.pack(start, min(start + BATCH_KERNELS, numbers[-1] + 1)))
    return batches


def _run(batches: list[bytes], target: Host, count: int) -> Codes:
    codes: Codes = {}
    with contextlib.ExitStack() as stack:
        # A copy that was forked meanwhile would hold the pipes open, and their readers would wait.
        with no_fork:
            reader, writer = os.pipe()
            with open(reader, "rb") as queue:
                with open(writer, "wb") as feed:
                    feed.write(b"".join(batches))
                processes = [_start(queue.fileno(), target, stack) for _ in range(count)]
        for process in processes:
            codes |= _result_of(process)
    return codes


def _start(queue: int, target: Host, stack: contextlib.ExitStack) -> "subprocess.Popen[bytes]":
    python = Path(sys.executable or "")
    # To run anything but Python could start the user's program again.
    is_python = python.name.lower().startswith("python") and not hasattr(sys, "frozen")
    if not is_python or not cache.has_sources():
        raise NoInterpreterError
    settings = {
        name: value
        for name, value in os.environ.items()
        if name in _SETTINGS_KEPT or not name.startswith(("NUMBA_", "LLVMLITE_", "PYTHON"))
    }
    folders = map(_folder_of, child.PACKAGES)
    try:
        process = subprocess.Popen(
            [str(python), "-S", "-P", child.__file__, sys.version, target.level.value, *folders],
            stdin=queue,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=python.parent,  # Numba reads a `.numba_config.yaml` in the working directory.
            env=settings | _SETTINGS,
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
    stack.enter_context(process)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin:
        raise compile_failure(f"The package {package} is not installed.")
    return str(Path(spec.origin).absolute().parents[1])


def _result_of(process: "subprocess.Popen[bytes]") -> Codes:
    output, errors = process.communicate()
    try:
        found, codes = marshal.loads(output)
    except (EOFError, ValueError):
        status, words = process.returncode, errors.decode(errors="replace").strip()
        if status == child.ANOTHER_PYTHON:
            raise NoInterpreterError from None
        # A program that ignores SIGCHLD sees the status 0.
        is_killed = sys.platform != "win32" and status in (0, -signal.SIGKILL)
        is_memory = is_killed or has_memory_limit() or "MemoryError" in words
        cause = f"The compiler's process ended with status {status}. {words[-2000:]}"
        raise compile_failure(cause, is_memory) from None
    if found != build_name():
        raise RuntimeError(
            "jittensor has changed on disk since this program loaded it, so restart the program. "
            f"It has {build_name()}; the compiler found {found}"
        )
    return dict(codes)
