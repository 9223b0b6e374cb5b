"""The name of a kernel, and what it compiles to."""

from collections.abc import Hashable
from typing import NamedTuple


class Kernel(NamedTuple):
    """A module of this package, and the arguments of its `build` function."""

    module: str
    variant: tuple[Hashable, ...] = ()


class MachineCode(NamedTuple):
    """An object file that defines the C function `symbol`, and calls those named in `imports`."""

    symbol: str
    imports: tuple[str, ...]
    object_file: bytes


Codes = dict[str, tuple[str, tuple[str, ...], bytes]]
"""The fields of each `MachineCode`, by the `repr` of its `Kernel`. `marshal` can store this."""
