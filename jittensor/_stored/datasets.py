"""A dataset of h5py, Zarr or a similar library as a store. The library does its own I/O."""

import contextlib
import math
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from jittensor._arrays.meanings import bare
from jittensor._checks import Shape
from jittensor._geometry.views import ALL, BACKWARDS, View
from jittensor._stored.mappings import mappings_of
from jittensor._stored.stores import Box, Buffer, Part, Store, Threads, shape_of
from jittensor_kernels.address import address_of

_HDF5_SIEVE_BYTES = 64 << 10
"""HDF5 reads and writes so much of a dataset without chunks for any shorter run."""


class Dataset(Store):
    """The items that `view` shows of `whole`, which is a row-major stand-in for the dataset.

    The view may select, reorder and reverse axes.
    """

    def __init__(self, x: Any, whole: View, view: View, writes: bool) -> None:
        self._x, self._axes = x, _stored_axes(whole, view)
        places = [-1 if axis is None else axis for axis in self._axes]
        super().__init__(view.shape, view.dtype, tuple(np.argsort(places, kind="stable").tolist()))
        self._is_reversed = [stride < 0 for stride in view.strides]
        first = address_of(view) - address_of(whole)
        self._corner = [
            first // step % (n or 1) for n, step in zip(whole.shape, whole.strides, strict=True)
        ]

        chunks = _chunks(x, writes)
        self._chunk_bytes = math.prod(chunks) * view.itemsize if chunks else 0
        self._chunks = [1 if axis is None or not chunks else chunks[axis] for axis in self._axes]
        self.cuts = list(map(_cuts, view.shape, self._chunks, self._is_reversed))
        self._reads_shards = not writes and bool(getattr(x, "shards", None))
        self.least_run = 0 if chunks else _HDF5_SIEVE_BYTES
        # A library holds a chunk encoded and decoded. Zarr also copies it, and has several going.
        self._copies, self._chunks_at_once = 2, 1
        if _is_zarr(x):
            self._chunks_at_once = (
                sys.modules["zarr"].config.get("async.concurrency") or sys.maxsize
            )
            self._copies = 3
        else:
            # h5py has one lock for the process, which the caller holds inside `visititems`.
            self.threads = Threads.CALLER if _is_hdf5(x) else Threads.NONE

    def working_bytes(self, shape: Shape) -> int:
        chunks = math.prod(-(-n // chunk) for n, chunk in zip(shape, self._chunks, strict=True))
        coding = self._copies * self._chunk_bytes * min(chunks, self._chunks_at_once)
        # Zarr holds what it reads of each shard encoded, and then assembled.
        return coding + 2 * self.block_bytes(shape) * self._reads_shards

    def read(self, box: Box, buffer: Buffer) -> list[Part]:
        key = self._key(box)
        slab = bare(self._x[key])
        if slab.shape != shape_of(key):
            raise TypeError(f"a slice of this {type(self._x).__name__} is not a dense array")
        shown = [axis for axis in self._axes if axis is not None]
        others = [axis for axis in range(slab.ndim) if axis not in shown]
        items = slab.transpose(*shown, *others).reshape(shape_of(box), copy=False)
        return [(box, items[(*[BACKWARDS if back else ALL for back in self._is_reversed], ...)])]

    def reserve(self, box: Box, buffer: Buffer) -> list[Part]:
        """Only HDF5 is known to copy what it is given. Zarr may keep it, as a chunk in memory."""
        own = buffer if _is_hdf5(self._x) else Buffer()
        return [(box, own.array(shape_of(box), self.dtype))]

    def write(self, parts: list[Part]) -> None:
        """A dataset is written only in its own order of axes."""
        ((box, items),) = parts
        self._x[box] = items

    def _key(self, box: Box) -> Box:
        key = [slice(index, index + 1) for index in self._corner]
        for axis, own, extent, back in zip(
            self._axes, box, self.shape, self._is_reversed, strict=True
        ):
            if axis is not None:
                key[axis] = slice(extent - own.stop, extent - own.start) if back else own
        return tuple(key)


def _stored_axes(whole: View, view: View) -> list[int | None]:
    """Return the axis of `whole` that each axis of a view is, or None for one of size 1."""
    known = {step: axis for axis, step in enumerate(zip(whole.shape, whole.strides, strict=True))}
    steps = zip(view.shape, view.strides, strict=True)
    return [None if extent == 1 else known[extent, abs(stride)] for extent, stride in steps]


def check_writable(x: Any) -> None:
    if x.file.mode == "r" if _is_hdf5(x) else _is_zarr(x) and x.read_only:
        raise ValueError("cannot write to a read-only dataset: open it for writing")


def is_same_dataset(x: Any, other: Any) -> bool:
    if _is_zarr(x) and _is_zarr(other):
        return _zarr_place(x) == _zarr_place(other)
    return x is other or (_is_hdf5(x) and _is_hdf5(other) and bool(x == other))


def may_overlap(*sides: Any) -> bool:
    """Say whether two different datasets, or one and an array, might show the same bytes."""
    files, mapped = [], []
    for x in sides:
        if isinstance(x, np.ndarray):
            mapped += [mapping.path for mapping in mappings_of(x)]
        elif _is_hdf5(x) and not (x.is_virtual or x.external):
            files.append(x.file.filename)
        elif not _is_zarr(x):  # It may be a wrapper of anything.
            return True
    with contextlib.suppress(OSError):
        return any(os.path.samefile(file, path) for file in files for path in mapped)
    return False


def _is_hdf5(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("h5py"), "Dataset", ()))


def _is_zarr(x: Any) -> bool:
    """Zarr 2 has no `store_path`, and counts as any other library."""
    return isinstance(x, getattr(sys.modules.get("zarr"), "Array", ())) and hasattr(x, "store_path")


def _zarr_place(x: Any) -> object:
    store = x.store_path.store
    while hasattr(store, "_store"):  # Such as a cache or a log around the real one.
        store = store._store
    if isinstance(root := getattr(store, "root", None), os.PathLike):
        return os.path.realpath(os.path.join(root, x.path))
    return f"{store}/{x.path}".rstrip("/")


def _chunks(x: Any, writes: bool) -> Shape | None:
    """A shard can be read a chunk at a time, but is written whole."""
    chunks = (writes and getattr(x, "shards", None)) or getattr(x, "chunks", None)
    if callable(chunking := getattr(x, "chunking", None)):  # netCDF4
        chunks = chunking()
    if not isinstance(chunks, tuple | list) or len(chunks) != len(x.shape):
        return None
    return tuple(map(int, chunks)) if all(isinstance(n, int | np.integer) for n in chunks) else None


def _cuts(extent: int, chunk: int, is_reversed: bool) -> Sequence[int]:
    if is_reversed and extent % chunk:  # The short chunk comes first.
        return [0, *range(extent % chunk, extent, chunk)]
    return range(0, extent, chunk)
