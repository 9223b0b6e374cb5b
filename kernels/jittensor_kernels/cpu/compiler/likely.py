"""What a program will probably ask for next. A call asks for its kernels one at a time."""

import functools
from collections.abc import Sequence

from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel

COMMON_MODULES = ("entry.native.run", "cpu.engine.execute", "cpu.engine.rules")
"""Those that most programs reach, the soonest first."""

_FEW_VARIANTS = 4
"""Of more, a guess would seldom be the one wanted."""


def likely_after(wanted: Sequence[Kernel], host: Host) -> list[Kernel]:
    """List kernels that are worth a spare core, the likeliest first."""
    by_module = _by_module(host)
    # A family's scheduler goes on to ask for its kernel.
    own = (kernel.module.replace(".schedule", ".kernel") for kernel in wanted)
    modules = dict.fromkeys([*own, *COMMON_MODULES])
    return [kernel for name in modules for kernel in by_module.get(name, ())]


@functools.cache
def _by_module(host: Host) -> dict[str, list[Kernel]]:
    kernels: dict[str, list[Kernel]] = {}
    for kernel in catalogue(host):
        kernels.setdefault(kernel.module, []).append(kernel)
    return {name: each for name, each in kernels.items() if len(each) <= _FEW_VARIANTS}
