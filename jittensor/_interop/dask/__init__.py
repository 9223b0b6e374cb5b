"""Dask arrays. Nothing here is imported until one is passed in.

`graph` checks a call as a whole. `reordering` or `assembling` then divides it into calls on single
chunks, which a `Chunks` makes into tasks, or into a blockwise layer where chunk gives chunk.
"""

import importlib

# A worker comes here by opening a task's pickle, and its chunks may be of any library.
importlib.import_module("jittensor._libraries")
