"""The program of a compiler's process: `python -S -P child.py VERSION LEVEL PARENT_FOLDER...`.

It reads numbered batches of the catalogue from its standard input, which it shares with the others
of its kind, and at the end writes their machine code to its standard output.

It sees the standard library and `PACKAGES` alone, each in the folder where the program found it.
So none of the user's modules or start-up files can run here, whatever their names.
"""

import gc
import marshal
import os
import struct
import sys
from importlib.machinery import ModuleSpec, PathFinder

PACKAGES = ("jittensor_kernels", "llvmlite", "numba", "numpy")

BATCH = struct.Struct("HH")
"""The start and the stop of a range of the catalogue."""

ANOTHER_PYTHON = 2
"""The exit status if this is not the program's Python. An old one gives it for the option -P."""


class _PackageFinder:
    def __init__(self, folders: list[str]) -> None:
        self._folders = dict(zip(PACKAGES, folders, strict=True))

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in PACKAGES else None


def main(version: str, level: str, *folders: str) -> None:
    if sys.version != version:
        sys.exit(ANOTHER_PYTHON)
    parent = os.getppid()
    sys.meta_path.insert(0, _PackageFinder(list(folders)))
    gc.disable()  # Compiling makes so many objects that collecting takes a tenth of the time.
    from jittensor_kernels.cpu.catalogue import catalogue
    from jittensor_kernels.cpu.compiler.codegen import compile_kernel
    from jittensor_kernels.cpu.host import InstructionLevel, host_at
    from jittensor_kernels.cpu.jit import internals
    from jittensor_kernels.cpu.toolchain import build_name

    internals.leave_out_python_wrappers()
    target, codes = host_at(InstructionLevel(level)), {}
    kernels = catalogue(target)
    while os.getppid() == parent and (batch := os.read(0, BATCH.size)):
        for kernel in kernels[slice(*BATCH.unpack(batch))]:
            codes[repr(kernel)] = tuple(compile_kernel(kernel, target))
        gc.collect()
        gc.freeze()  # The next collection then looks only at what is new.
    with open(1, "wb") as output:
        marshal.dump((build_name(), codes), output)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
