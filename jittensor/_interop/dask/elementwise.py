"""A user's function on Dask arrays: one task for each chunk, however many results it has."""

import dataclasses
import operator
import uuid
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from jittensor._arrays.operand import Operand
from jittensor._arrays.transfer import host_values
from jittensor._elementwise.function import elementwise, is_number, snapshot
from jittensor_kernels.cpu.threads.count import single_threaded


@dataclasses.dataclass(frozen=True, eq=False)
class _ChunkCall:
    function: Any
    dtype: Any

    def __call__(self, *chunks: Any) -> Any:
        with single_threaded():  # Dask runs a task on each core.
            return elementwise(self.function, *chunks, dtype=self.dtype)


def lazily(
    function: Any, arrays: tuple[Any, ...], dtype: Any, outline: Callable[[Any], Operand]
) -> Any:
    """Compile the function now, so that its errors come now and its results' dtypes are known."""
    like = next(x for x in arrays if isinstance(x, da.Array))
    arguments, samples, shapes = [], [], []
    for x in arrays:
        if is_number(x):
            arguments += [x, None]
            samples.append(x)
            continue
        array = x if isinstance(x, da.Array) else da.from_array(host_values(x), -1)
        shapes.append(outline(array).view.shape)
        arguments += [array, tuple(range(-array.ndim, 0))]
        samples.append(np.empty(0, array.dtype))
    ndim = len(np.broadcast_shapes(*shapes))
    # The tasks must see the globals and closure values of this moment.
    task = _ChunkCall(snapshot(function), tuple(dtype) if isinstance(dtype, list) else dtype)
    results = task(*samples)
    metas = [
        da.utils.meta_from_array(like, ndim, each.dtype)
        for each in (results if type(results) is tuple else [results])
    ]
    # Two functions with the same code may read different values, so no token can name one.
    name = f"elementwise-{uuid.uuid4().hex}"
    chunks = da.blockwise(task, tuple(range(-ndim, 0)), *arguments, name=name, meta=metas[0])
    if type(results) is not tuple:
        return chunks
    return tuple([chunks.map_blocks(operator.getitem, n, meta=x) for n, x in enumerate(metas)])
