"""The back end of one GPU: groups like moves, and launches each group once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.backend import Memory, Stages
from jittensor_kernels.cuda.launch import MAX_MEMBERS, WIDEST, Launch
from jittensor_kernels.cuda.runtime import LEGACY_STREAM, Gpu, Launcher, gpu
from jittensor_kernels.cuda.schedule import schedule
from jittensor_kernels.move import DESTINATION, ITEMSIZES, Move
from jittensor_kernels.simplify import simplify

MIN_MEMBERS = 6
"""Fewer like moves than this are quicker to launch one by one than to send a table for."""


class CudaBackend:
    def __init__(self, index: int) -> None:
        self._index = index

    def prepare(self, stages: Stages) -> "CudaProgram":
        return CudaProgram(self._index, [group for stage in stages for group in _grouped(stage)])

    def allocate(self, nbytes: int, stream: int = 0) -> Memory:
        device = gpu(self._index)
        memory = device.allocate(nbytes)
        device.order(LEGACY_STREAM, stream or LEGACY_STREAM)
        return memory

    def upload(self, host: NDArray[Any], stream: int = 0) -> Memory:
        return gpu(self._index).upload(host, stream or LEGACY_STREAM)


class _Loaded(NamedTuple):
    """A launch that is ready on a GPU."""

    start: Launcher
    tables: Memory | None
    src_offset: int
    dst_offset: int
    coef_bytes: int
    index_bytes: int


class _Group:
    """Moves that differ only in where they start: the inputs of a stack, say."""

    def __init__(self, move: Move, members: list[tuple[int, int, int]]) -> None:
        self.move, self.members = move, members
        conversion = move.conversion
        self._pair_bytes = 2 * ITEMSIZES[conversion.arithmetic] if conversion else 0
        self._coef_buffer = move.coefs if conversion and conversion.scaled else DESTINATION
        self._index_buffer = move.gather.indices if move.gather else DESTINATION
        self._loaded: dict[tuple[int, int], list[_Loaded]] = {}

    def run(self, device: Gpu, addresses: Sequence[int], stream: int) -> None:
        destination = addresses[DESTINATION]
        if len(self.members) < MIN_MEMBERS:
            for source, src, dst in self.members:
                self._launch(device, addresses, addresses[source] + src, destination + dst, stream)
            return
        for starts in self._by_alignment(addresses):
            self._launch(device, addresses, *starts[0], stream, starts)

    def explain(self) -> str:
        move, (_, src, dst) = self.move, self.members[0]
        loops = ", ".join(f"{loop.extent} x ({loop.src}, {loop.dst})" for loop in move.loops)
        text = f"{move.itemsize}-byte items in loops [{loops}]"
        if len(self.members) > 1:
            together = " in one launch" if len(self.members) >= MIN_MEMBERS else ""
            text = f"{len(self.members)} moves{together} of {text}"
        if move.conversion:
            scaled = ", scaled" if move.conversion.scaled else ""
            text += f", {move.conversion.src} to {move.conversion.dst}{scaled}"
        if move.gather:
            text += ", gathered"
        kernels = (
            f"{launch.family} kernel, {launch.detail}, "
            f"{launch.blocks} blocks of {launch.threads} threads"
            for launch in schedule(move, src, dst)
        )
        return f"{text}: {'; '.join(kernels)}"

    def _by_alignment(self, addresses: Sequence[int]) -> Iterator[list[tuple[int, int]]]:
        alike: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for source, src_offset, dst_offset in self.members:
            src, dst = addresses[source] + src_offset, addresses[DESTINATION] + dst_offset
            alike.setdefault((src % WIDEST, dst % WIDEST), []).append((src, dst))
        for starts in alike.values():
            for first in range(0, len(starts), MAX_MEMBERS):
                yield starts[first : first + MAX_MEMBERS]

    def _launch(
        self,
        device: Gpu,
        addresses: Sequence[int],
        src: int,
        dst: int,
        stream: int,
        starts: Sequence[tuple[int, int]] = (),
    ) -> None:
        alignment = (src % WIDEST, dst % WIDEST)
        loaded = self._loaded.get(alignment)
        if loaded is None:
            loaded = [self._load(device, each, stream) for each in schedule(self.move, *alignment)]
            loaded = self._loaded.setdefault(alignment, loaded)
        for start, tables, src_offset, dst_offset, coef_bytes, index_bytes in loaded:
            members = None
            if len(starts) > 1:
                members = device.upload(
                    np.add(starts, (src_offset, dst_offset), dtype=np.int64), stream
                )
            buffers = (
                src + src_offset,
                dst + dst_offset,
                addresses[self._coef_buffer] + coef_bytes,
                addresses[self._index_buffer] + index_bytes,
                members.address if members else 0,
                tables.address if tables else 0,
            )
            start(buffers, len(starts) or 1, stream)
            if stream != LEGACY_STREAM and (tables or members):
                device.hold((tables, members), stream)

    def _load(self, device: Gpu, launch: Launch, stream: int) -> _Loaded:
        tables = np.frombuffer(launch.tables, np.uint8)
        return _Loaded(
            start=device.launcher(launch),
            tables=device.upload(tables, stream) if launch.tables else None,
            src_offset=launch.src_offset,
            dst_offset=launch.dst_offset,
            coef_bytes=(self.move.coef_offset + launch.coef_offset) * self._pair_bytes,
            index_bytes=(self.move.index_offset + launch.index_offset) * 8,
        )


class CudaProgram:
    """Launches on one stream run in order, so stages need nothing between them."""

    def __init__(self, index: int, groups: list[_Group]) -> None:
        self._index, self._groups = index, groups

    def run(self, addresses: Sequence[int], owners: object = None, stream: int = 0) -> None:
        device, stream = gpu(self._index), stream or LEGACY_STREAM
        try:
            for group in self._groups:
                group.run(device, addresses, stream)
        finally:
            if owners is not None:
                device.hold(owners, stream)

    def explain(self) -> str:
        if not self._groups:
            return "nothing to move, so no kernel runs"
        lines = [group.explain() for group in self._groups]
        return "\n".join(
            [*lines, "Buffers that are not aligned to 16 bytes get narrower accesses."]
        )


def _grouped(stage: Sequence[Move]) -> list[_Group]:
    members: dict[Move, list[tuple[int, int, int]]] = {}
    for move in stage:
        if move.size and move.itemsize:
            move = simplify(move)
            shape = move._replace(source=DESTINATION, src_offset=0, dst_offset=0)
            members.setdefault(shape, []).append((move.source, move.src_offset, move.dst_offset))
    return [_Group(*each) for each in members.items()]
