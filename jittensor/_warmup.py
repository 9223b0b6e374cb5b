"""Compiles every CPU kernel ahead of its first use."""

from collections.abc import Callable, Iterable

from jittensor._devices.cuda import CudaDevice
from jittensor._devices.device import Device
from jittensor._devices.names import as_device
from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.compiler import store
from jittensor_kernels.cpu.compiler.loader import load
from jittensor_kernels.cpu.host import InstructionLevel, host, host_at, with_own_level


def warmup(*, levels: str | Iterable[str] = (), device: str = "cpu") -> None:
    """Load every CPU kernel now. If the install has none for this processor, compile them first.

    What is compiled is kept in the cache folder.

    `levels` names other instruction levels to fill the cache for, besides this processor's, so
    that an image starts warm on other machines: "sse2", "avx2", "avx512", "avx512vbmi" or "neon".

    With a GPU as `device`, its kernels are compiled too, which takes some minutes.
    """
    target = as_device(device)
    for level in with_own_level([levels] if isinstance(levels, str) else levels):
        store.complete(host_at(level))
    for kernel in catalogue(host()):
        load(kernel)
    warm_gpu(target)


def warm_gpu(device: Device, progress: Callable[[int, int], None] | None = None) -> None:
    if isinstance(device, CudaDevice):
        device.compile_all(progress)


def stored_share(level: InstructionLevel) -> tuple[int, int]:
    """Return how many of a level's kernels a new process would find, and how many there are."""
    target = host_at(level)
    return len(store.stored(target)), len(catalogue(target))
