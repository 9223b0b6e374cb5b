"""Every piece of native code that the CPU engine can ask for.

Native code names a kernel by its slot, and only these have one, so it cannot ask for another.
"""

import functools
import importlib
from collections.abc import Sequence
from types import ModuleType

from jittensor_kernels.cpu.families import core
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import VARIANTS, Family

_RUNNERS = "run", "compiled", "elementwise"
_HELPERS = "views", "pairs", "strided", "has_bits", "true_positions"
ENTRY_POINTS = {name: Kernel(f"entry.native.{name}") for name in (*_RUNNERS, *_HELPERS)}


def catalogue(host: Host) -> Sequence[Kernel]:
    """List the builtins, schedulers and kernels for a processor, each once."""
    every = (kernel for family in Family for kernel in variants(family, host).values())
    return tuple(dict.fromkeys([*ENTRY_POINTS.values(), *every]))


def kernel_in(slot: int, host: Host) -> Kernel:
    family, variant = divmod(slot, VARIANTS)
    return variants(Family(family), host)[variant]


@functools.cache
def variants(family: Family, host: Host) -> dict[int, Kernel]:
    return dict(module_of(family).variants(host))


def module_of(family: Family) -> ModuleType:
    """Return a family's module of `cpu.families`."""
    return _MODULES[family]


_MODULES = {Family.CORE: core} | {
    family: importlib.import_module(f"{__package__}.families.{family.name.lower()}.job")
    for family in Family
    if family is not Family.CORE
}
