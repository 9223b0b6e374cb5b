"""Compiles every CPU kernel ahead of its first use."""

from collections.abc import Iterable

from jittensor._checks import brief
from jittensor._devices.cuda import CudaDevice
from jittensor._devices.device import Device
from jittensor._devices.names import as_device
from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.compiler.loader import load_all
from jittensor_kernels.cpu.compiler.supply import Progress, count_cached, machine_code
from jittensor_kernels.cpu.host import InstructionLevel, host, host_at

LEVEL_NAMES = tuple(level.value for level in InstructionLevel)


def warmup(*, levels: str | Iterable[str] = (), device: str = "cpu") -> None:
    """Compile every CPU kernel now, on all cores, so that no later call waits for the compiler.

    The kernels are kept in the cache folder. Once they are there, this only loads them.

    `levels` names other instruction levels to fill the cache for, besides this processor's, so
    that an image starts warm on other machines: "sse2", "avx2", "avx512", "avx512vbmi" or "neon".

    With a GPU as `device`, its kernels are compiled too, which takes some minutes.
    """
    target = as_device(device)
    for level in with_own_level(levels):
        warm(level)
    warm_gpu(target)


def warm_gpu(device: Device, progress: Progress | None = None) -> None:
    if isinstance(device, CudaDevice):
        device.compile_all(progress)


def with_own_level(names: str | Iterable[str]) -> list[InstructionLevel]:
    """Return this processor's level and then those named, each once."""
    levels = [host().level]
    for name in [names] if isinstance(names, str) else names:
        if not isinstance(name, str) or name not in LEVEL_NAMES:
            raise ValueError(f"{brief(name)} is not an instruction level: {', '.join(LEVEL_NAMES)}")
        levels.append(InstructionLevel(name))
    return list(dict.fromkeys(levels))


def warm(level: InstructionLevel, progress: Progress | None = None) -> None:
    """Fill the cache for a level, and load the kernels if it is this processor's."""
    target = host_at(level)
    machine_code(catalogue(target), target, progress)
    if target == host():
        load_all(catalogue(target))


def cached_share(level: InstructionLevel) -> tuple[int, int]:
    """Return how many of a level's kernels are in the cache, and how many there are."""
    target = host_at(level)
    kernels = catalogue(target)
    return count_cached(kernels, target), len(kernels)
