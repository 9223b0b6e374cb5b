"""Lays a tile out in shared memory so that a warp's reads fall in different banks.

The tile is kept as the source's rows. A thread gathers a word of the destination from several of
them, so neighbouring threads are several rows apart. Padding each row alone cannot separate them
without breaking the rows' alignment, so each word's worth of rows is also skewed:

    row 0  |0123456789abcdef|
    row 1  |0123456789abcdef|
    row 2    |0123456789abcdef|      2 items to a word
    row 3    |0123456789abcdef|
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.cuda.launch import WARP

Table = NDArray[np.int64]

_BANK_BYTES = 4
_MAX_SHARED_BYTES = 24 * 1024

_CYCLES_PER_BYTE = 3.0
"""Load-store cycles that a warp may spend per byte of its words and stay hidden behind DRAM."""

_CYCLES_PER_WORD = 6
"""Those that a word costs in any layout, mostly for reading the tables."""


class Rows(NamedTuple):
    """Where the items of a tile were read, listed in the order that they are written.

    Source rows are numbered `outer * inner_count + inner`, where `inner` changes along a run of the
    destination and `outer` does not.
    """

    column: Table
    inner: Table
    outer: Table
    inner_count: int
    outer_count: int
    row_bytes: int


class Layout(NamedTuple):
    pitch: int
    skew: int
    items: int

    def place(self, inner_count: int, outer: Table, inner: Table) -> Table:
        """Return where rows start in shared memory."""
        return outer * self.span(inner_count) + inner * self.pitch + inner // self.items * self.skew

    def span(self, inner_count: int) -> int:
        return inner_count * self.pitch + -(-inner_count // self.items) * self.skew


def choose_layout(
    rows: Rows, itemsize: int, dst_itemsize: int, read_width: int, items: int
) -> Layout:
    """Choose the padding, and the most items to a word, up to `items`, that it serves well."""
    options = []
    while True:
        layout, conflicts = _least_conflicts(rows, itemsize, read_width, items)
        width = items * dst_itemsize
        cycles = (items * conflicts + _CYCLES_PER_WORD) / width + 1 / _BANK_BYTES
        options.append((cycles, layout))
        if cycles <= _CYCLES_PER_BYTE or items == 1 or width <= _BANK_BYTES:
            return min(options)[1]
        items //= 2


def _least_conflicts(
    rows: Rows, itemsize: int, read_width: int, items: int
) -> tuple[Layout, float]:
    unit = max(read_width, _BANK_BYTES)
    layouts = [
        Layout(rows.row_bytes + pad * unit, skew * unit, items)
        for pad, skew in itertools.product(range(4), range(3))
    ]
    layouts[1:] = [
        layout
        for layout in layouts[1:]
        if layout.span(rows.inner_count) * rows.outer_count <= _MAX_SHARED_BYTES
    ]
    # The first item of each word that the first two warps gather stands for the rest.
    firsts = np.arange(2 * WARP) * items % len(rows.column)
    column, inner, outer = rows.column[firsts], rows.inner[firsts], rows.outer[firsts]
    places = np.array([column + each.place(rows.inner_count, outer, inner) for each in layouts])
    cycles = _bank_cycles(places, itemsize) / 2
    best = int(cycles.argmin())
    return layouts[best], float(cycles[best])


def _bank_cycles(places: Table, itemsize: int) -> Table:
    """Count, for each row of `places`, the cycles in which shared memory serves its lanes."""
    width = max(itemsize, _BANK_BYTES)
    lanes = WARP * _BANK_BYTES // width
    words = np.sort((places // width).reshape(-1, lanes))
    distinct = np.diff(words, prepend=-1) != 0
    banks = words % lanes + np.arange(len(words))[:, None] * lanes
    loads = np.bincount(banks[distinct], minlength=words.size).reshape(len(places), -1, lanes)
    cycles: Table = loads.max(axis=2).sum(axis=1)
    return cycles
