"""The back end of one GPU: groups like moves, and launches each group once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.backend import Memory, Phases
from jittensor_kernels.cuda.arguments import IndexFields, Invocation, Launch
from jittensor_kernels.cuda.direct import plan_index_check
from jittensor_kernels.cuda.elementwise import FunctionVariant, function_variant
from jittensor_kernels.cuda.runtime import LEGACY_STREAM, gpu
from jittensor_kernels.cuda.schedule import alignment, schedule
from jittensor_kernels.cuda.variants import every_variant
from jittensor_kernels.move import DESTINATION, Conversion, Gather, Loop, Move
from jittensor_kernels.simplify import simplify

MAX_SHAPES = 2048
"""The schedules of this many shapes are kept, in about 2 KB each."""

_SHORT_COPY_BYTES = 4096
_LONG_COPY_BYTES = 2**24
_INDEX_BYTES = 8


class IndexOutOfRange(IndexError):
    """An index on a GPU is not within its axis."""

    def __init__(self, index: int, bound: int) -> None:
        super().__init__(f"index {index} is out of range for an axis of size {bound}")
        self.index = index


class CudaBackend:
    def __init__(self, index: int) -> None:
        self._index = index

    def prepare(self, phases: Phases) -> "CudaProgram":
        groups: list[_Group] = []
        for phase in phases:
            alike: dict[object, _Group] = {}
            for move in phase:
                shape = _shape_of(
                    move.loops,
                    move.itemsize,
                    move.conversion,
                    move.gather,
                    move.dst_loops,
                    move.packed_loop,
                )
                if shape:
                    key: object = shape.plans
                    if shape.pair_bytes or move.gather:
                        key = key, move.coefs, move.coef_offset, move.index_offset, move.codebook
                    alike.setdefault(key, []).append((move, shape))
            groups += alike.values()
        return CudaProgram(self._index, groups)

    def allocate(self, nbytes: int, stream: int = 0) -> Memory:
        device = gpu(self._index)
        memory = device.allocate(nbytes)
        device.order(LEGACY_STREAM, stream or LEGACY_STREAM)
        return memory

    def upload(self, host: NDArray[Any], stream: int = 0) -> Memory:
        return gpu(self._index).upload(host, stream or LEGACY_STREAM)

    def checked_indices(
        self,
        address: int,
        dtype: np.dtype[Any],
        shape: Sequence[int],
        strides: Sequence[int],
        bound: int,
        stream: int = 0,
        scatters: bool = False,
    ) -> Memory:
        """Return indices on this GPU as dense int64 from 0, or raise `IndexOutOfRange`.

        For a scatter, each that a later one repeats is -1. This waits for `stream`, and 8 bytes
        come back. A run on another stream than the legacy one must hold the result.
        """
        if dtype.kind not in "iu" or not dtype.isnative:
            raise TypeError(f"indices on a GPU must be integers in native byte order, not {dtype}")
        device, stream = gpu(self._index), stream or LEGACY_STREAM
        device.refuse_capture(stream, "waits for the check of its indices")
        entries = math.prod(shape)
        cells = 2 << min(entries, bound).bit_length() if scatters else 0
        nbytes, extra = entries * _INDEX_BYTES, (1 + cells) * _INDEX_BYTES
        memory = self.allocate(nbytes + extra, stream)
        if not nbytes:
            return memory
        fields = IndexFields(entries, dtype.itemsize, dtype.kind == "i", bound, cells)
        launch, kept = plan_index_check(shape, strides, fields), 0 if scatters else nbytes
        bad = np.empty(1, f"{dtype.kind}8")
        try:
            device.clear(memory.address + kept, nbytes + extra - kept, stream)
            device.launch(launch.calls(memory.address, 0, 0, (address, 0, 0)), stream)
        finally:  # The wait also keeps the memory from being freed under queued work.
            device.transfer(address_of(bad), memory.address + nbytes, _INDEX_BYTES, stream)
        if bad[0] or not bound:  # 0 is a bad index only in an empty axis.
            raise IndexOutOfRange(int(bad[0]), bound)
        return memory

    function_variant = staticmethod(function_variant)

    def apply(
        self,
        variant: FunctionVariant,
        count: int,
        words: Sequence[int],
        owners: object,
        stream: int,
    ) -> None:
        """Queue a user's function for `count` positions, and hold `owners` until it has ended."""
        _launch(self._index, [variant.call(count, words)], owners, stream)

    def compile_all(self, progress: Callable[[int, int], object] | None = None) -> None:
        """Fill the disk cache with every kernel, calling `progress(done, total)` after each."""
        device, variants = gpu(self._index), every_variant()
        for done, variant in enumerate(variants, 1):
            device.compile(variant)
            if progress:
                progress(done, len(variants))


class _Plans:
    """The launches of one simplified move, by the alignment of its addresses."""

    def __init__(self, move: Move) -> None:
        self._move = move
        self._launches: dict[tuple[int, int], Launch] = {}

    def launch(self, src: int, dst: int) -> Launch:
        key = alignment(src), alignment(dst)
        launch = self._launches.get(key)
        if launch is None:
            launch = self._launches[key] = schedule(self._move, *key)
        return launch


class _Shape:
    """A move apart from its buffers. The offsets of `move` are those that simplifying adds."""

    def __init__(self, move: Move) -> None:
        self.move = move = simplify(move)
        conversion, size = move.conversion, move.itemsize
        self.pair_bytes = conversion.pair_bytes if conversion else 0
        self.src_offset, self.dst_offset, self.shortfall = move.src_offset, move.dst_offset, 0
        if (
            len(move.loops) <= 1
            and not (conversion or move.gather or move.dst_loops)
            and all(loop.src == loop.dst == size for loop in move.loops)
            and (nbytes := move.size * size) <= _LONG_COPY_BYTES
        ):
            # Dense copies of similar length share a launch, as the inputs of a concat do.
            unit = max(_SHORT_COPY_BYTES, 1 << nbytes.bit_length() >> 3)
            self.shortfall = -nbytes % unit
            self.plans = _dense_copy(nbytes + self.shortfall)
        else:
            self.plans = _Plans(move)


_Group = list[tuple[Move, _Shape]]


@functools.cache
def _dense_copy(nbytes: int) -> _Plans:
    return _Plans(Move((), nbytes))


@functools.lru_cache(maxsize=MAX_SHAPES)
def _shape_of(
    loops: tuple[Loop, ...],
    itemsize: int,
    conversion: Conversion | None,
    gather: Gather | None,
    dst_loops: tuple[Loop, ...] | None,
    packed_loop: Loop | None,
) -> _Shape | None:
    if not itemsize or 0 in [loop.extent for loop in loops]:
        return None
    return _Shape(
        Move(
            loops,
            itemsize,
            conversion=conversion,
            gather=gather,
            dst_loops=dst_loops,
            packed_loop=packed_loop,
        )
    )


class CudaProgram:
    """Launches on one stream run in order, so phases need nothing between them."""

    def __init__(self, index: int, groups: list[_Group]) -> None:
        self._index, self._groups = index, groups

    def run(self, addresses: Sequence[int], owners: object = None, stream: int = 0) -> None:
        calls: list[Invocation] = []
        for group in self._groups:
            calls += _calls(group, addresses)
        _launch(self._index, calls, owners, stream)

    def load(self, addresses: Sequence[int]) -> None:
        """Compile and load the kernels of a run, and queue nothing."""
        for group in self._groups:
            gpu(self._index).load(_calls(group, addresses))

    def explain(self) -> str:
        if not self._groups:
            return "nothing to move, so no kernel runs"
        note = "Buffers that are not aligned to 16 bytes may get another kernel."
        return "\n".join([*map(_explain, self._groups), note])


def _launch(index: int, calls: Sequence[Invocation], owners: object, stream: int) -> None:
    device, stream = gpu(index), stream or LEGACY_STREAM
    try:
        device.launch(calls, stream)
    finally:
        if owners is not None:
            device.hold(owners, stream)


def _calls(group: _Group, addresses: Sequence[int]) -> list[Invocation]:
    members: list[int] = []
    destination = addresses[DESTINATION]
    sources = targets = coefs = indices = 0
    for move, shape in group:
        src = addresses[move.source] + move.src_offset + shape.src_offset
        dst_offset = move.dst_offset + shape.dst_offset
        members += src, dst_offset, shape.shortfall
        sources |= src
        targets |= destination + dst_offset
    if shape.pair_bytes:
        pair = move.coef_offset + shape.move.coef_offset
        coefs = addresses[move.coefs] + pair * shape.pair_bytes
    if move.gather:
        entry = move.index_offset + shape.move.index_offset
        indices = addresses[move.gather.indices] + entry * _INDEX_BYTES
    elif move.codebook:
        indices = addresses[move.codebook]
    return shape.plans.launch(sources, targets).calls(destination, coefs, indices, members)


def _explain(group: _Group) -> str:
    first, shape = group[0]
    move = shape.move
    calls = _calls(group, [0] * (1 + max(_last_buffer(each) for each, _ in group)))
    launch = calls[0][0]
    loops = ", ".join(f"{loop.extent} x ({loop.src}, {loop.dst})" for loop in move.loops)
    text = f"{move.itemsize}-byte items in loops [{loops}]"
    if len(group) > 1:
        launches = "one launch" if len(calls) == 1 else f"{len(calls)} launches"
        text = f"{len(group)} moves in {launches} of {text}"
    if move.conversion:
        scaled = ", scaled" if move.conversion.scaled else ""
        text += f", {move.conversion.src} to {move.conversion.dst}{scaled}"
    if first.gather:
        text += ", scattered" if first.gather.dst else ", gathered"
    variant = launch.variant
    box = " x ".join(str(size) for size in launch.box if size > 1)
    return (
        f"{text}: {variant.family.value} kernel, {f'boxes of {box}, ' if box else ''}"
        f"{variant.items * variant.dst_itemsize}-byte writes, "
        f"{launch.blocks} blocks of {launch.threads} threads"
    )


def _last_buffer(move: Move) -> int:
    return max(move.source, move.coefs, move.codebook, move.gather.indices if move.gather else 0)
