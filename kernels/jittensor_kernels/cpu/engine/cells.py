"""Whether a move is narrow. The rules ask this first, so that other moves never load its finder."""

from jittensor_kernels.cpu.host import LANE
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.record import WORD

MOST_GRAINS = 16
"""In a cell, on either side. The terms of a table of masks grow with the square of this."""


@njit_inline
def _picking_loop(move: NativeMove) -> int:
    """Return the number of the one loop that picks, if it only does that, by known indices."""
    found, count = -1, 0
    for number in range(move.depth):
        if move.loops[number].index:
            found, count = number, count + 1
    return found if count == 1 and move.indices and not move.loops[found].src else -1


@njit_inline
def narrow_loop(move: NativeMove) -> tuple[int, int]:
    """Return the number of the long loop along which a small cell repeats, or -1, and the grain."""
    bits = move.itemsize | WORD | move.pick_src
    for number in range(move.depth):
        bits |= move.loops[number].src
    grain, cell_bytes = bits & -bits, move.itemsize
    most, found = MOST_GRAINS * grain, -1
    picking = _picking_loop(move) if move.bound else move.depth
    for along in range(move.depth - 1 if picking > 0 else -1, -1, -1):
        loop = move.loops[along]
        if cell_bytes > most or loop.dst != cell_bytes:
            break
        cell_bytes *= loop.extent
        if move.bound and (along >= picking or move.bound * abs(move.pick_src) > abs(loop.src)):
            continue
        # A loop of a few positions does better inside the cell of the next, if that one serves.
        if loop.extent * grain >= LANE and abs(loop.src) <= most:
            found = along
    return found, grain
