"""What kernels are specialised on. Never a dtype, a rank or a shape."""

from typing import NamedTuple


class Tile(NamedTuple):
    """`rows` runs of `columns` items each, read from the source and written transposed."""

    item: int
    rows: int
    columns: int
    register: int

    @property
    def slot(self) -> int:
        """Bytes that an item takes in a register."""
        return 1 << (self.item - 1).bit_length()


class Cell(NamedTuple):
    """A pattern of a few grains that repeats along a run, such as the channels of a pixel.

    From one cell to the next, every source plane advances by `src_step` grains and every
    destination plane by `len(picks)`. Grain `k` of destination plane `p` comes from source plane
    `picks[k][0]`, at `picks[k][1] + shifts[p]` grains from the cell's start.
    """

    grain: int
    src_step: int
    picks: tuple[tuple[int, int], ...]
    shifts: tuple[int, ...]
    per_step: int
    """Cells in one vector step."""
    register: int
    """Bytes that one shuffle can reorder freely."""
    lanes: int
    """How many such parts a vector has. Each works on cells of its own."""

    @property
    def src_planes(self) -> int:
        return 1 + max(plane for plane, _ in self.picks)
