"""Streams a checked call on large mapped arrays, within the memory limit."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jittensor._call.operation import CONSTANT, INPUT, JOIN, PICK, PIECES, STACK
from jittensor._call.scaling import Scaling
from jittensor._geometry.views import View, narrowed
from jittensor._stored.indexed import stream_gather
from jittensor._stored.opening import store_of
from jittensor._stored.stores import InMemory, copy_items
from jittensor._stored.streaming import stream
from jittensor_kernels import entry

_Copy = tuple[View, View, Any]
"""A source, a destination of its shape, and a scaling as `bare_table` gives it."""


def run_paged(source: Any, dst: View, table: Any) -> bool:
    """Fill `dst` and return True, unless the call has a form that is left to the system."""
    if isinstance(source, tuple) and source[0] == PICK:
        _, x, axis, indices = source
        with contextlib.ExitStack() as opened:
            stores = store_of(x, False, opened), store_of(dst, True, opened)
            stream_gather(stores[0], axis, indices, stores[1], bare_table(table, source))
        return True
    try:
        copies = [
            (x, part.reshape(x.shape, copy=False), own)
            for x, part, own in _copies(source, dst, table)
        ]
    except (NotImplementedError, ValueError):  # NumPy has no view for some reshapes.
        return False
    for x, part, own in copies:
        try:
            entry.run(x, None, None, part, own, None, None, False)
        except entry.Refusal:
            _stream_copy(x, part, own)
    return True


def bare_table(table: Any, source: Any) -> Any:
    """Return a scaling whose coefficient index is a view, shaped like the source's one array."""
    if not table or table[1] is None:
        return table
    pairs, index, origin = table
    if isinstance(index, int):
        index = Scaling(pairs, index).coefficient_index(source.shape, None)
    return pairs, index[1] if isinstance(index, tuple) else index, origin


def _stream_copy(x: View, dst: View, table: Any) -> None:
    with contextlib.ExitStack() as opened:
        stores = store_of(x, False, opened), store_of(dst, True, opened)
        if all(isinstance(store, InMemory) for store in stores):
            copy_items(x, dst, table)
        else:
            stream(*stores, table)


def _copies(source: Any, dst: View, table: Any) -> Iterator[_Copy]:
    if not isinstance(source, tuple):
        yield source, dst, bare_table(table, source)
        return
    form, arrays, how = source[:3]
    is_indexed = table and table[1] is not None
    if form == PIECES:
        indexed = table[1][2](dst) if is_indexed else None
        for number, (role, x, part, *_) in enumerate(how(dst)):
            if role == CONSTANT:
                yield x if x.ndim else np.broadcast_to(x, part.shape), part, None
            elif role == INPUT:
                yield x, part, (table[0], indexed[number][1], table[2]) if indexed else table
            else:
                raise NotImplementedError
        return
    if form == STACK:
        parts = [narrowed(dst, how, n, n + 1).squeeze(how) for n in range(len(arrays))]
    elif form == JOIN and how is not None:
        edges = itertools.accumulate([x.shape[how] for x in arrays], initial=0)
        parts = [narrowed(dst, how, *pair) for pair in itertools.pairwise(edges)]
    else:
        raise NotImplementedError
    for number, (x, part) in enumerate(zip(arrays, parts, strict=True)):
        yield x, part, (table[0], table[1][1][number], table[2]) if is_indexed else table
