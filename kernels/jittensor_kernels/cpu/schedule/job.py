"""A job: one kernel, the record that it reads, and the tables that the record points to."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.cpu.loader import Kernel, load
from jittensor_kernels.cpu.records import WORD
from jittensor_kernels.move import ITEMSIZES, Move


class Traffic(enum.Enum):
    """Where a job's data is expected to be."""

    NEAR = "in a core's own cache"
    SHARED = "in the shared cache, so reads are prefetched"
    STREAMED = "in memory, so reads are prefetched and writes bypass the cache"


class Job:
    """Built in two steps: `table` and `child` give the addresses that `finish` records."""

    def __init__(self, move: Move) -> None:
        self.move = move
        self._tables: list[NDArray[Any]] = []
        self._children: dict[str, Job] = {}
        self._linked = False

    def table(self, values: ArrayLike) -> int:
        self._tables.append(np.ascontiguousarray(values, np.int64))
        return address_of(self._tables[-1])

    def child(self, purpose: str, job: "Job") -> int:
        self._children[purpose] = job
        return job.address

    def finish(self, kernel: Kernel, units: int, record: Sequence[int], words: str) -> "Job":
        self.kernel, self.units, self._words = kernel, units, words
        self.needs_scratch = bool(self._children) or kernel.module in ("buffered", "unaligned")
        self.address = self.table([0, units, *record])
        return self

    def link(self) -> None:
        """Load or compile the kernels, and put their addresses in the records."""
        if not self._linked:
            for child in self._children.values():
                child.link()
            self._tables[-1][0] = load(self.kernel)
            self._linked = True

    def explain(self) -> str:
        move = self.move
        loops = ", ".join(f"{loop.extent} ({loop.src:+} -> {loop.dst:+})" for loop in move.loops)
        lines = [
            f"{self.kernel.module} kernel: {self._words}",
            f"  loops over {move.itemsize}-byte items, with strides in bytes: {loops or 'none'}",
        ]
        for purpose, child in self._children.items():
            lines.append(f"  {purpose} by the {child.kernel.module} kernel: {child._words}")
        return "\n".join(lines)


def pair_bytes(move: Move) -> int:
    """Return the size of one (scale, bias) pair, or 0 if the move is not scaled."""
    conversion = move.conversion
    return 2 * ITEMSIZES[conversion.arithmetic] if conversion and conversion.scaled else 0


def operands(move: Move) -> tuple[int, int, int, int, int, int, int]:
    """Return the buffers and offsets of a move, as the last fields of a `Task`."""
    indices = (move.gather.indices if move.gather else 0, move.index_offset * WORD)
    coefs = (move.coefs, move.coef_offset * pair_bytes(move))
    return move.source, move.src_offset, move.dst_offset, *indices, *coefs


def stores(stream: bool) -> str:
    return ", streaming stores" if stream else ""
