"""Stores seen through indices on one axis, and the streamed gather and scatter that use them."""

import itertools
import math
from typing import Any

import numpy as np

from jittensor._checks import Shape
from jittensor._geometry.axes import replaced
from jittensor._geometry.views import View, dense_strides, narrowed, shape_only
from jittensor._stored.files import File
from jittensor._stored.limit import get_memory_limit
from jittensor._stored.planner import needed_bytes, one_pass, suits, too_small
from jittensor._stored.stores import (
    Box,
    Buffer,
    Indices,
    InMemory,
    Part,
    Store,
    boxed,
    copy_items,
    longest_gap,
    shape_of,
    with_range,
)
from jittensor._stored.streaming import stream
from jittensor._stored.temporary import temporary_file
from jittensor_kernels.address import address_of
from jittensor_kernels.memory_views import ORIGIN, opaque
from jittensor_kernels.structs import SourceForm

_FEW_READS = 64
_WORTH_A_READ = 64 << 10
"""Past a few reads, so many unwanted bytes cost less than one read more."""

_BYTES_TO_SORT_AN_INDEX = 64

_BUCKETS_IN_LIMIT = 16


class _Indexed(Store):
    """The axes of the indices take the place of one axis of another store."""

    def __init__(self, inner: Store, axis: int, indices: Indices) -> None:
        self._inner, self._axis, self._indices = inner, axis, indices
        self._after = axis + indices.ndim
        order = [
            new
            for old in inner.order
            for new in (range(axis, self._after) if old == axis else [self._outer_axis(old)])
        ]
        super().__init__(replaced(inner.shape, axis, *indices.shape), inner.dtype, tuple(order))
        self.threads, self.least_run = inner.threads, inner.least_run
        self.cuts[:axis], self.cuts[self._after :] = inner.cuts[:axis], inner.cuts[axis + 1 :]
        self._depth = longest_gap(inner.cuts[axis], inner.shape[axis]) if indices.size > 1 else 1

    def _outer_axis(self, inner: int) -> int:
        return inner if inner < self._axis else inner + self._indices.ndim - 1

    def _across(self, shape: Shape, count: int) -> Shape:
        """Return the shape of so many planes of the inner store, as wide as a block."""
        return (*shape[: self._axis], count, *shape[self._after :])

    def _chunks(self, indices: Indices) -> Indices:
        """Return the number of the chunk that each index is in."""
        cuts = self._inner.cuts[self._axis]
        return (
            indices // cuts.step
            if isinstance(cuts, range)
            else np.searchsorted(cuts, indices, "right")
        )

    def _cut_between_chunks(self) -> None:
        if self._depth > 1:
            changes = np.diff(self._chunks(self._indices), prepend=-1)
            self.cuts[self._axis] = np.flatnonzero(changes).tolist()

    def working_bytes(self, shape: Shape) -> int:
        """That is the planes in rising order, and a slab that is as deep as they or as a chunk."""
        count = math.prod(shape[self._axis : self._after])
        slab = self._across(shape, min(max(count, self._depth), self._inner.shape[self._axis]))
        stored = self._inner.block_bytes(slab) + self._inner.working_bytes(slab)
        return self.block_bytes(shape) + stored + count * _BYTES_TO_SORT_AN_INDEX


class Picked(_Indexed):
    def __init__(self, inner: Store, axis: int, indices: Indices, is_local: bool = False) -> None:
        """With `is_local`, any range of the indices is quick to read, though they are unsorted."""
        super().__init__(inner, axis, indices)
        steps = np.diff(indices.ravel())
        is_sorted = bool((steps >= 0).all() or (steps <= 0).all())
        if is_sorted and indices.ndim == 1:
            self._cut_between_chunks()
        elif not (is_local or isinstance(inner, InMemory) or (is_sorted and self._depth == 1)):
            # A block takes all the indices, or it would read what the others read too.
            self.cuts[axis : self._after] = [range(0, n, n) for n in indices.shape]

    def read(self, box: Box, buffer: Buffer) -> list[Part]:
        axis, own = self._axis, boxed(self._indices, box[self._axis : self._after])
        wanted, places = np.unique(own, return_inverse=True)
        inner = (*box[:axis], slice(0, 1), *box[self._after :])
        planes = self._inner.gather(inner, axis, wanted, Buffer())
        planes = self._by_slabs(inner, wanted, own.size) if planes is None else planes
        items = buffer.array(shape_of(box), planes.dtype)
        return [
            (box, copy_items((SourceForm.PICK, planes, axis, places.reshape(own.shape)), items))
        ]

    def _by_slabs(self, box: Box, wanted: Indices, most: int) -> View:
        """Read rising indices by slices, which are all that every library takes."""
        axis, planes, buffer = self._axis, None, Buffer()
        for first, last in itertools.pairwise(self._read_edges(box, wanted, most)):
            start, stop = int(wanted[first]), int(wanted[last - 1]) + 1
            ((_, slab),) = self._inner.read(with_range(box, axis, start, stop), buffer)
            if stop - start == last - first == len(wanted):
                return slab
            if planes is None:
                planes = np.empty(replaced(slab.shape, axis, len(wanted)), slab.dtype)
            picked = SourceForm.PICK, slab, axis, wanted[first:last] - start
            copy_items(picked, narrowed(planes, axis, first, last))
            del slab, picked
        assert planes is not None
        return planes

    def _read_edges(self, box: Box, wanted: Indices, most: int) -> list[int]:
        """Divide the indices among reads. Those in one chunk share a read, to decode it once."""
        chunks, has_gap = self._chunks(wanted), np.diff(wanted) > 1
        layer = math.prod(shape_of(box)) * self._depth * self.dtype.itemsize
        near = max(_WORTH_A_READ // layer, 1) if has_gap.sum() >= _FEW_READS else 1
        longest = max(most // self._depth, 1)
        is_cut = has_gap & (np.diff(chunks // near) > 0)
        is_cut |= np.diff((chunks - chunks[0]) // longest) > 0
        return [0, *(np.flatnonzero(is_cut) + 1).tolist(), len(wanted)]


class Placed(_Indexed):
    """Writes to distinct indices, which must be rising if the inner store has chunks."""

    def __init__(self, inner: Store, axis: int, indices: Indices) -> None:
        super().__init__(inner, axis, indices)
        self._cut_between_chunks()

    def write(self, parts: list[Part]) -> None:
        ((box, items),), axis = parts, self._axis
        own = self._indices[box[axis]]
        order = own.argsort(kind="stable")
        places = own[order]
        # A chunk that keeps some of its items is read and written alone. Other runs go as they are.
        chunks, has_gap = self._chunks(places), np.diff(places) > 1
        is_next = np.diff(chunks) > 0
        is_mixed = np.isin(chunks, chunks[1:][has_gap & ~is_next])
        is_cut = is_next & (has_gap | is_mixed[1:] | is_mixed[:-1])
        buffer = Buffer()
        for first, last in itertools.pairwise(
            [0, *(np.flatnonzero(is_cut) + 1).tolist(), len(own)]
        ):
            start = int(places[first])
            region = with_range(box, axis, start, int(places[last - 1]) + 1)
            ((_, slab),) = self._inner.reserve(region, buffer)
            if is_mixed[first]:
                copy_items(self._inner.read(region, Buffer())[0][1], slab)
                rows = narrowed(items, axis, first, last)
                copy_items((SourceForm.PUT, rows, axis, places[first:last] - start, slab), slab)
            else:
                copy_items((SourceForm.PICK, items, axis, order[first:last]), slab)
            self._inner.write([(region, slab)])


def stream_gather(
    x: Store, axis: int, indices: View, target: Store, table: Any, reads_first: bool = False
) -> None:
    """Copy checked indices of an axis. The table's coefficient index has the shape of `x`."""
    if not math.prod(target.shape):
        return
    rising = _from_zero(indices, x.shape[axis])
    picked, limit = Picked(x, axis, rising), get_memory_limit()
    table = _picked_table(table, axis, rising)
    is_cut = rising.size == 1 or any(
        len(cuts) > 1 for cuts in picked.cuts[axis : axis + rising.ndim]
    )
    direct = None if is_cut else one_pass(picked, target, limit)
    if is_cut or (direct and (direct.count == 1 or suits(direct, picked, target))):
        stream(picked, target, table, reads_first)
        return
    # The planes are read in their stored order, and dealt to a bucket for each range of the result.
    flat, shape = rising.ravel(), replaced(x.shape, axis, rising.size)
    order = flat.argsort(kind="stable")
    plane = x.dtype.itemsize * math.prod(shape) // flat.size + _BYTES_TO_SORT_AN_INDEX
    dealt = np.empty_like(order)
    dealt[(order // max(limit // _BUCKETS_IN_LIMIT // plane, 1)).argsort(kind="stable")] = (
        np.arange(flat.size)
    )
    found = np.empty_like(order)
    found[order] = dealt
    view = shape_only(shape, x.dtype)
    with temporary_file(view.nbytes) as file:
        buckets = Picked(File(view, ORIGIN, file, False), axis, found.reshape(rising.shape), True)
        dealing = Picked(x, axis, flat[order]), Placed(File(view, ORIGIN, file, True), axis, dealt)
        if (needed := max(needed_bytes(*dealing), needed_bytes(buckets, target))) > limit:
            raise too_small(limit, needed)
        stream(*dealing)
        stream(buckets, target, table)


def stream_scatter(
    rows: Store, axis: int, indices: View, target: Store, table: Any, reads_first: bool
) -> None:
    """Write to checked 1-D indices. The table's coefficient index has the shape of `rows`."""
    places, from_end = np.unique(_from_zero(indices, target.shape[axis])[::-1], return_index=True)
    winners = len(indices) - 1 - from_end
    stream_gather(rows, axis, winners, Placed(target, axis, places), table, reads_first)


def _from_zero(indices: View, extent: int) -> Indices:
    return np.asarray(indices.astype(np.int64) % extent)


def _picked_table(table: Any, axis: int, indices: Indices) -> Any:
    """Return a scaling whose coefficient index has the indices' axes in the place of one axis."""
    if not table or table[1] is None:
        return table
    pairs, index, origin = table
    first, steps = address_of(index) - origin, (0,) * indices.ndim
    if stride := index.strides[axis]:
        # Pairs that lie along this axis lie along no other, so they can be picked too.
        pairs, first = pairs[first + indices.ravel() * stride], 0
        steps = dense_strides(indices.shape, 1)
    shape = replaced(index.shape, axis, *indices.shape)
    return (
        pairs,
        opaque(origin + first, shape, replaced(index.strides, axis, *steps), index.dtype),
        origin,
    )
