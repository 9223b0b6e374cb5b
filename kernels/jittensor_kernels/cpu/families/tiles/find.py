"""Finds the rows and columns of a transposition, and the tile that suits them."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.nests import drop_loop, positions
from jittensor_kernels.cpu.engine.sizes import streams_collide
from jittensor_kernels.cpu.engine.walk import divide_up, log2
from jittensor_kernels.cpu.engine.workspace import copy_move, new_record, take
from jittensor_kernels.cpu.families.tiles.job import LEAST_TILE_ITEMS, TILE_ITEMS, Transposition
from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, State, Workspace
from jittensor_kernels.record import WORD, Words

_ITEMS = sum(1 << item for item in TILE_ITEMS)


@njit_inline
def _extend_a_side(found: Transposition) -> bool:
    """Take an outer loop that continues the rows or the columns, and say whether there was one."""
    outer, below, beside = found.outer, -1, -1
    for number in range(outer.depth - 1, -1, -1):
        if outer.loops[number].dst == found.rows * found.item and not outer.bound:
            below = number
        if abs(outer.loops[number].src) == found.columns * found.item:
            beside = number
    # The shorter side grows first, since both may want the same loop.
    if below >= 0 and (found.rows <= found.columns or beside < 0):
        loop, at = outer.loops[below], 2 * found.row_depth
        found.row_loops[at], found.row_loops[at + 1] = loop.extent, loop.src
        found.rows, found.row_depth = found.rows * loop.extent, found.row_depth + 1
        drop_loop(outer, below)
    elif beside >= 0:
        loop, at = outer.loops[beside], 2 * found.column_depth
        found.column_loops[at], found.column_loops[at + 1] = loop.extent, loop.dst
        if loop.src < 0:
            found.column_loops[at + 1] = -loop.dst
            found.src_start += (loop.extent - 1) * loop.src
            found.dst_start += (loop.extent - 1) * loop.dst
        found.columns, found.column_depth = found.columns * loop.extent, found.column_depth + 1
        drop_loop(outer, beside)
    return below >= 0 or beside >= 0


@njit_inline
def _take_picked_rows(found: Transposition) -> bool:
    """Make the innermost loop the rows, if it is dense and is the only one that picks."""
    outer = found.outer
    outer.depth -= 1
    loop, others = outer.loops[outer.depth], 0
    for number in range(outer.depth):
        others |= outer.loops[number].index
    found.rows, found.row_index = loop.extent, loop.index
    return loop.dst == found.item and loop.index != 0 and not others | loop.src


@njit_inline
def _fits(columns: int, wide: int) -> bool:
    """The last tile steps back over the one before, which can waste much of a short side."""
    return columns >= wide and 4 * (-columns & wide - 1) <= columns


@njit_inline
def _choose_tile(state: State, found: Transposition) -> None:
    """A tile writes up to a line of each column, and reads a register or one lane of each row."""
    shift = log2(found.slot)
    height = min(LINE, found.slot << log2(found.rows))
    widest = state.vector_bytes if found.item == found.slot else state.byte_shuffle_bytes
    found.register = width = min(height, widest)
    if height == LANE and found.item == found.slot and _fits(found.columns, widest >> shift):
        found.register = width = widest
    width = width if _fits(found.columns, width >> shift) else LANE
    found.tile_rows, found.tile_columns = height >> shift, width >> shift


@njit_inline
def _cycles(found: Transposition) -> int:
    """Estimate from the loads, shuffles and stores of a tile, and the start of a unit."""
    high, wide = found.tile_rows, found.tile_columns
    registers = high * wide * found.slot >> log2(found.register)
    shuffles = registers * (log2(found.register) - log2(found.slot)) >> 1
    each = 10 + high + (wide if high * found.slot == LINE else 2 * wide) + shuffles
    tiles = divide_up(found.rows, high) * divide_up(found.columns, wide)
    return (150 + each * tiles) * positions(found.outer.loops, found.outer.depth)


@njit_inline
def _starts_every(found: Transposition, nbytes: int) -> bool:
    """Whether tiles are a line high, and columns and their distances are multiples of `nbytes`."""
    pitches = found.rows * found.item
    for number in range(found.column_depth):
        pitches |= found.column_loops[2 * number + 1]
    for number in range(found.outer.depth):
        pitches |= found.outer.loops[number].dst
    return found.tile_rows * found.item == LINE and not pitches & nbytes - 1


@njit_inline
def _streamer(state: State, found: Transposition) -> Family:
    """Return the family that streams the columns fastest."""
    item, column_bytes = found.item, found.rows * found.item
    can_buffer = not found.row_index
    if can_buffer and state.forced_buffered:
        return Family.BUFFERED
    collides = column_bytes >= 2 * LINE and streams_collide(state, found.column_loops[1])
    if found.whole_lines:
        return Family.BUFFERED if can_buffer and collides else Family.TILES
    if not can_buffer or column_bytes < state.tiles_ragged_bytes or found.columns * item < LINE:
        return Family.STAGED
    # Shifting a column in registers takes an instruction that picks from two whole lines.
    widest = state.byte_shuffle_bytes if item == 1 else state.vector_bytes
    can_shift = (widest == LINE or state.tiles_shift_on_stack) and _starts_every(found, item)
    return Family.TILES if can_shift and item == found.slot and not collides else Family.BUFFERED


@njit_inline
def _find(work: Workspace, move: NativeMove) -> int:
    item = move.itemsize
    if not _ITEMS >> min(item, 63) & 1:
        return 0
    found = Transposition(new_record(work, Transposition.nbytes))
    found.item, found.slot, found.rows, found.columns = item, 1 << log2(2 * item - 1), 1, 1
    found.row_loops = Words(take(work, 2 * WORD * move.depth))
    found.column_loops = Words(take(work, 2 * WORD * move.depth))
    found.outer = copy_move(work, move)
    if move.bound and not _take_picked_rows(found):
        return 0
    while _extend_a_side(found):
        pass
    shorter = min(found.rows, found.columns)
    if shorter < 2 or shorter * found.slot < LANE:
        return 0
    _choose_tile(work.state, found)
    high = found.tile_rows
    if high * found.slot < LINE and high * found.tile_columns < LEAST_TILE_ITEMS:
        return 0
    found.family, found.cycles = Family.TILES, _cycles(found)
    found.whole_lines = _starts_every(found, LINE)
    found.streamer = _streamer(work.state, found)
    return found.address


def build(host: Host) -> Callable[..., object]:
    return _find
