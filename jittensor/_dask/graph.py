"""Turns a call on Dask arrays into a Dask array."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from jittensor._arrays.kinds import kind_of
from jittensor._arrays.transfer import host_values
from jittensor._calls.job import Job, Request
from jittensor._checks import MismatchError
from jittensor._dask import assembling, reordering
from jittensor._dask.source import Chunked, Source, form_of
from jittensor._geometry.form import Form
from jittensor._operations import basic, gather, join, padding, patterns, relayout
from jittensor._operations.recipe import Operation

_OF_ONE: dict[Operation, Callable[..., Chunked]] = {
    basic.copy: reordering.copy,
    basic.flip: reordering.flip,
    basic.permute: reordering.permute,
    basic.reshape: reordering.reshape,
    basic.select: reordering.select,
    patterns.rearrange: reordering.rearrange,
    relayout.normalize: reordering.to_layout,
    relayout.to_layout: reordering.to_layout,
    gather.index_select: assembling.index_select,
    padding.pad: assembling.pad,
}
_OF_MANY: dict[Operation, Callable[..., Chunked]] = {
    join.concat: assembling.concat,
    join.stack: assembling.stack,
}


def lazy_call(request: Request, arrays: Sequence[Any], out: Any) -> Any:
    """Check a call as if it were on NumPy arrays of the same shapes, and return its result."""
    if out is not None:
        raise MismatchError(
            "a Dask array is lazy, so it cannot be written to out= or assigned to a Tensor: "
            "compute() it first, or write it with dask.array.store(result, out)"
        )
    arrays = [x if isinstance(x, da.Array) else da.from_array(host_values(x), -1) for x in arrays]
    job = Job(request, list(map(checked_form, arrays)), None)
    operation, args, _, coefs, _ = request
    result = job.result
    # Checked, and copied so that a later change to the indices or the pad value has no effect.
    tables = job.constants(None, request.table)[:1] if job._table else []
    if not math.prod(result.shape):
        return da.empty_like(arrays[0], dtype=result.dtype, shape=result.shape, chunks=-1)
    if operation is patterns.rearrange and args[-1]:
        if {x.dtype for x in arrays} == {np.result_type(arrays[0].dtype)}:
            arrays = [da.stack(arrays)]
        else:  # Dask would promote them, or change their byte order, by NumPy's rules.
            joining = Request(join.concat, (0,), result.dtype, coefs)
            arrays, coefs = [lazy_call(joining, [x[None] for x in arrays], None)], None
    sources = [Source(x, result.dtype, coefs) for x in arrays]
    if operation in _OF_MANY:
        chunked = _OF_MANY[operation](sources, result, *args)
    else:
        chunked = _OF_ONE[operation](sources[0], result, *args, *tables)
    # The chunks depend on Dask's settings too.
    token = tokenize(args, str(result.dtype), coefs, tables, chunked.arrays, chunked.chunks)
    return _as_array(f"jittensor_{operation.__name__}-{token}", chunked, result)


def checked_form(x: Any) -> Form:
    if any(map(math.isnan, x.shape)):
        raise ValueError(
            f"a Dask array of shape {x.shape} has chunks of unknown size: "
            "call its compute_chunk_sizes() first"
        )
    kind_of(x._meta).describe(x._meta)  # refuses what its chunks would be refused for
    return form_of(x)


def _as_array(name: str, chunked: Chunked, result: Form) -> Any:
    keys = itertools.product([name], *[range(len(lengths)) for lengths in chunked.chunks])
    layer = dict(zip(keys, chunked.tasks, strict=True))
    graph = HighLevelGraph.from_collections(name, layer, chunked.arrays)
    meta = da.utils.meta_from_array(chunked.arrays[0], len(result.shape), result.dtype)
    return da.Array(graph, name, tuple(chunked.chunks), meta=meta)
