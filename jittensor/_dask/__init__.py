"""Dask arrays. Only this module is imported until one is passed in.

`graph` checks a call as a whole. `reordering` or `assembling` then divides it into calls on single
chunks, which a `Source` makes into tasks.
"""

from collections.abc import Iterable
from sys import modules


def any_lazy(arrays: Iterable[object]) -> bool:
    """Say whether there is a Dask array among these, without importing Dask."""
    lazy = getattr(modules["dask.array"], "Array", ()) if "dask.array" in modules else ()
    if lazy:
        for x in arrays:
            if isinstance(x, lazy):
                return True
    return False
