"""Finds the kernels' machine code: shipped in the package, in the cache, or else by compiling it.

All the kernels of an instruction level are one file. Its name is a hash of our sources, so code
that was built from other sources is never found.
"""

import contextlib
import functools
import marshal
import os
import sys
import threading
from pathlib import Path

from jittensor_kernels import cache
from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Codes, Kernel, MachineCode
from jittensor_kernels.cpu.toolchain import build_name, compile_failure
from jittensor_kernels.forks import loading

SHIPPED = Path(__file__).with_name("shipped")
"""The folder that the package's build fills."""

_in_memory: dict[Host, Codes] = {}

_turn = threading.RLock()
"""Threads take turns to compile, since a lock on a file keeps out only other processes."""


def machine_code(kernel: Kernel, target: Host) -> MachineCode:
    """Return a member of the catalogue. If it has to be compiled, so are all the others."""
    if target not in _in_memory:
        _in_memory[target] = stored(target)
    codes = _in_memory[target]
    return MachineCode(*(codes.get(repr(kernel)) or complete(target, kernel)[repr(kernel)]))


def stored(target: Host) -> Codes:
    """Return the kernels that a new process would find."""
    key = _key(target)
    payload = cache.read_shipped(SHIPPED, key) or cache.read(key)
    return marshal.loads(payload) if payload else {}


def complete(target: Host, needed: Kernel | None = None) -> Codes:
    """Return the whole catalogue. Compile what is missing, and keep it in the cache.

    A program that has to compile in its own process, which is slow, gets only the kernel `needed`.
    """
    with _turn:
        codes = _in_memory.setdefault(target, {})
        if _missing(codes, target):
            codes |= stored(target)
        if _missing(codes, target):
            _announce(target)
            with cache.locked(_key(target)):
                codes |= stored(target)  # Another process may have held the lock.
                if wanted := _missing(codes, target):
                    codes |= _compile(wanted, target, needed)
                    cache.write(_key(target), marshal.dumps(codes))
        return codes


def ship(target: Host, folder: Path) -> None:
    """Write a level's kernels into a folder that will be installed as `SHIPPED`."""
    cache.write_shipped(folder, _key(target), marshal.dumps(complete(target)))


def _key(target: Host) -> str:
    return f"{build_name()} {target.system} {target.level.value}"


def _missing(codes: Codes, target: Host) -> set[Kernel]:
    return {kernel for kernel in catalogue(target) if repr(kernel) not in codes}


@functools.cache
def _announce(target: Host) -> None:
    folder = cache.writable_folder()
    how_often = (
        f"This happens once: they are kept in {folder}."
        if folder
        else "For this to happen once, set JITTENSOR_CACHE_DIR to a folder that you can write to."
    )
    level = target.level.value
    # A daemon may have closed its stderr, and a program without a console has none.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(
            f"jittensor: compiling the {level} kernels, which takes up to a minute. {how_often}\n"
        )
        sys.stderr.flush()


def _compile(wanted: set[Kernel], target: Host, needed: Kernel | None) -> Codes:
    with loading():
        from jittensor_kernels.cpu.compiler import processes
    try:
        return processes.compile_all(wanted, target)
    except processes.NoInterpreterError:
        here = wanted & {needed} if needed else wanted
        return {repr(kernel): _compile_here(kernel, target) for kernel in here}


def _compile_here(kernel: Kernel, target: Host) -> tuple[str, tuple[str, ...], bytes]:
    try:
        with loading():
            from jittensor_kernels.cpu.compiler.codegen import compile_kernel

            symbol, imports, object_file = compile_kernel(kernel, target)
    except Exception as error:
        raise compile_failure(f"{kernel}: {error!r}", isinstance(error, MemoryError)) from error
    return symbol, imports, object_file


def _renew_turn() -> None:
    global _turn
    _turn = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_turn)
