"""Turns a call on Dask arrays into a Dask array."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from jittensor._arrays.kind import Kind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.meanings import bare
from jittensor._arrays.operand import Operand, of_ndarray
from jittensor._arrays.transfer import host_values
from jittensor._call.call import Request
from jittensor._call.inference import infer, settled
from jittensor._call.scaling import FollowedScaling
from jittensor._checks import MismatchError
from jittensor._devices.device import CPU
from jittensor._geometry.views import View, imagined
from jittensor._interop.dask import assembling, quantizing, reordering, spreading
from jittensor._interop.dask.chunks import Chunked, Chunks, Whole, as_array
from jittensor._ops.concat import CONCAT

_OF_ONE: dict[str, Callable[..., Any]] = {
    "copy": reordering.copy,
    "flip": reordering.flip,
    "permute": reordering.permute,
    "reshape": reordering.reshape,
    "select": reordering.select,
    "rearrange": reordering.rearrange,
    "normalize": reordering.to_layout,
    "to_layout": reordering.to_layout,
    "index_select": assembling.index_select,
    "pad": spreading.pad,
    "roll": spreading.roll,
    "tile": spreading.tile,
    "repeat": spreading.repeat,
    "repeat_interleave": spreading.repeat_interleave,
    "unfold": spreading.unfold,
    "take_along_dim": spreading.take_along_dim,
}
_OF_MANY: dict[str, Callable[..., Any]] = {
    "concat": assembling.concat,
    "stack": assembling.stack,
    "pad_stack": spreading.pad_stack,
    "index_copy": spreading.index_copy,
}


class DaskKind(Kind):
    is_mutable = takes_layouts = False
    says_more = True

    def describe(self, x: Any) -> Operand:
        return of_ndarray(bare(x.compute()))

    def read(self, x: Any) -> None:
        return None

    def outline(self, x: Any) -> Operand:
        if any(map(math.isnan, x.shape)):
            raise ValueError(
                f"a Dask array of shape {x.shape} has chunks of unknown size: "
                "call its compute_chunk_sizes() first"
            )
        kind_of(x._meta).describe(x._meta)  # refuses what its chunks would be refused for
        return Operand(imagined(tuple(map(int, x.shape)), x.dtype), None, CPU, None)

    def defer(self, request: Request) -> Any:
        """Check a call as if it were on NumPy arrays of the same shapes, and return its result."""
        if request.operation.name in quantizing.PACKINGS and request.out is None:
            return quantizing.lazily(request, self.outline)
        # A later change to the indices or the pad value must have no effect.
        operation, given, args, out, _, scaling = request = request._replace(
            args=settled(request.args)
        )
        if isinstance(scaling, FollowedScaling):
            return self.follow(request)
        if out is not None:
            raise MismatchError(
                "a Dask array is lazy, so it cannot be written to out= or assigned to a Tensor: "
                "compute() it first, or write it with dask.array.store(result, out)"
            )
        arrays = [
            x if isinstance(x, da.Array) else da.from_array(host_values(x), -1)
            for x in (given if operation.takes_list else [given])
        ]
        result, tag, _, _ = infer(request, list(map(self.outline, arrays)))
        if not result.size:
            return da.empty_like(arrays[0], dtype=result.dtype, shape=result.shape, chunks=-1)
        if operation.takes_list and operation.name not in _OF_MANY:
            if {x.dtype for x in arrays} == {np.result_type(arrays[0].dtype)}:
                arrays = [da.stack(arrays)]
            else:  # Dask would promote them, or change their byte order, by NumPy's rules.
                joining = Request(CONCAT, [x[None] for x in arrays], 0, None, result.dtype, scaling)
                arrays, scaling = [self.defer(joining)], None
        sources = [Chunks(x, result.dtype, scaling) for x in arrays]
        if operation.name in _OF_MANY:
            chunked = _OF_MANY[operation.name](sources, Whole(result.shape, tag), args)
        else:
            chunked = _OF_ONE[operation.name](sources[0], Whole(result.shape, tag), args)
        if not isinstance(chunked, Chunked):
            return chunked
        # The chunks depend on Dask's settings too.
        token = tokenize(args, str(result.dtype), scaling, chunked.arrays, chunked.chunks)
        return _as_array(f"jittensor_{operation.name}-{token}", chunked, result)


def _as_array(name: str, chunked: Chunked, result: View) -> Any:
    keys = itertools.product([name], *[range(len(lengths)) for lengths in chunked.chunks])
    layer = dict(zip(keys, chunked.tasks, strict=True)) | (chunked.earlier or {})
    return as_array(name, layer, chunked.arrays, chunked.chunks, result.dtype)
