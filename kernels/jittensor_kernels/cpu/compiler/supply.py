"""Finds a kernel's machine code: in the disk cache, or else by having it compiled."""

import os
import threading
from collections.abc import Callable, Sequence

from jittensor_kernels import cache
from jittensor_kernels.cpu.compiler.likely import likely_after
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel, MachineCode
from jittensor_kernels.cpu.threads.count import usable_cpus
from jittensor_kernels.cpu.toolchain import build_name, compile_failure
from jittensor_kernels.forks import loading

Progress = Callable[[int, int], None]
"""It is told how many kernels have been compiled, and how many need to be."""

_compiled: dict[str, MachineCode] = {}
"""What this process had compiled, since the cache may be read-only."""

_turn = threading.RLock()
"""Threads take turns to compile, since they tend to want the same kernels."""


def machine_code(
    kernels: Sequence[Kernel], target: Host, progress: Progress | None = None
) -> dict[Kernel, MachineCode]:
    """Return the code of each kernel, and leave it in the cache."""
    keys = {kernel: _key(kernel, target) for kernel in kernels}
    stored = {kernel: cache.read(key) for kernel, key in keys.items()}
    codes = {kernel: MachineCode.from_bytes(entry) for kernel, entry in stored.items() if entry}
    total = len(keys) - len(codes)

    def deliver(request: tuple[Kernel, Host], code: MachineCode) -> None:
        key, kernel = _key(*request), request[0]
        _compiled[key] = code
        cache.write(key, code.to_bytes())
        if keys.get(kernel) == key and kernel not in codes:
            codes[kernel] = code
            if progress:
                progress(total - len(keys) + len(codes), total)

    def missing() -> list[Kernel]:
        for kernel, key in keys.items():
            if kernel not in codes and key in _compiled:
                deliver((kernel, target), _compiled[key])
        return [kernel for kernel in keys if kernel not in codes]

    if not total:
        return codes
    if progress:
        progress(0, total)
    with loading():
        from jittensor_kernels.cpu.compiler import child
    try:
        with _turn:
            if wanted := [child.Compilation(kernel, target) for kernel in missing()]:
                ahead = likely_after([request.kernel for request in wanted], target)
                likely = [child.Compilation(k, target) for k in ahead if not _is_at_hand(k, target)]
                child.compile_all(child.Order(wanted, likely, usable_cpus()), deliver)
    except child.NoInterpreterError:
        for kernel in keys:
            with loading():
                if kernel in missing():
                    deliver((kernel, target), _compile_here(kernel, target))
    return codes


def count_cached(kernels: Sequence[Kernel], target: Host) -> int:
    """Return how many of the kernels a new process would find in the cache."""
    return sum(cache.read(_key(kernel, target)) is not None for kernel in kernels)


def _is_at_hand(kernel: Kernel, target: Host) -> bool:
    return _key(kernel, target) in _compiled or count_cached([kernel], target) == 1


def _key(kernel: Kernel, target: Host) -> str:
    return f"{build_name()} {target.triple} {target.name} {sorted(target.features)} {kernel}"


def _compile_here(kernel: Kernel, target: Host) -> MachineCode:
    try:
        from jittensor_kernels.cpu.compiler.codegen import compile_kernel

        return compile_kernel(kernel, target)
    except Exception as error:
        raise compile_failure(f"{kernel}: {error!r}", isinstance(error, MemoryError)) from error


def _renew_turn() -> None:
    global _turn
    _turn = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_turn)
