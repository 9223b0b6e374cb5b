"""Measures and rewrites a move's loops. `simplify` is the native form of `simplify.py`."""

from jittensor_kernels.cpu.engine.workspace import copy_record
from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.cpu.simd.memory import stack_space

SHORT_LOOP = 8

_loop_space = stack_space(NativeLoop.nbytes)


@njit_inline
def positions(loops: NativeLoop, depth: int) -> int:
    count = 1
    while depth:
        depth -= 1
        count *= loops[depth].extent
    return count


@njit_inline
def dst_itemsize(move: NativeMove) -> int:
    return move.conversion >> 48 & 255 if move.conversion else move.itemsize


@njit_inline
def pair_bytes(move: NativeMove) -> int:
    """Return the size of one (scale, bias) pair, or 0 if the move is not scaled."""
    return move.conversion >> 40 & 255


@njit_inline
def add_loop(move: NativeMove, extent: int, src: int, dst: int, coef: int, index: int) -> None:
    """Give a move a new innermost loop."""
    loop = move.loops[move.depth]
    loop.extent, loop.src, loop.dst, loop.coef, loop.index = extent, src, dst, coef, index
    move.depth += 1


@njit_inline
def drop_loop(move: NativeMove, number: int) -> None:
    move.depth -= 1
    for later in range(number, move.depth):
        copy_record(move.loops[later], move.loops[later + 1], NativeLoop.nbytes)


@njit
def merge(loops: NativeLoop, depth: int) -> int:
    """Drop loops of extent 1, join each that continues the one inside it, and return the depth."""
    kept = 0
    for number in range(depth):
        loop, last = loops[number], loops[kept - 1]
        extent = loop.extent
        if extent == 1:
            continue
        if kept and not (
            (last.src ^ loop.src * extent)
            | (last.dst ^ loop.dst * extent)
            | (last.coef ^ loop.coef * extent)
            | (last.index ^ loop.index * extent)
        ):
            extent *= last.extent
            kept -= 1
        if kept != number:
            copy_record(loops[kept], loop, NativeLoop.nbytes)
            loops[kept].extent = extent
        kept += 1
    return kept


@njit_inline
def _write_forwards(move: NativeMove, loop: NativeLoop) -> None:
    last = loop.extent - 1
    move.src += last * loop.src
    move.dst += last * loop.dst
    move.coefs += last * loop.coef
    move.indices += last * loop.index
    loop.src, loop.dst, loop.coef, loop.index = -loop.src, -loop.dst, -loop.coef, -loop.index


@njit
def simplify(move: NativeMove) -> None:
    """Put the loops in destination order, merge them, and make a dense innermost one the item.

    The two nests of an irregular reshape are only merged, since their order pairs the items. The
    loops that a scatter picks by keep their order, and take the place of the picked axis.
    """
    loops, held, picked = move.loops, NativeLoop(_loop_space()), abs(move.pick_dst)
    if move.dst_loops.address:
        move.dst_depth = merge(move.dst_loops, move.dst_depth)
    else:
        for number in range(move.depth):
            if loops[number].dst < 0:
                _write_forwards(move, loops[number])
            place, pitch = number, loops[number].dst or picked
            while place and (loops[place - 1].dst or picked) < pitch:
                copy_record(held, loops[place], NativeLoop.nbytes)
                copy_record(loops[place], loops[place - 1], NativeLoop.nbytes)
                place -= 1
                copy_record(loops[place], held, NativeLoop.nbytes)
    move.depth = merge(loops, move.depth)
    inner, item = loops[move.depth - 1], move.itemsize
    if move.depth and not (
        move.conversion | move.dst_loops.address | inner.index | inner.src ^ item | inner.dst ^ item
    ):
        move.itemsize *= inner.extent
        move.depth -= 1


@njit_inline
def dense_bytes(move: NativeMove) -> int:
    """Return the length of the stretches in which a simplified move writes."""
    run, depth = dst_itemsize(move), move.depth
    while depth and move.loops[depth - 1].dst == run:
        depth -= 1
        run *= move.loops[depth].extent
    return run


@njit_inline
def writes_lines(move: NativeMove) -> bool:
    """Whether the destination is dense for long enough to hold several whole lines."""
    return dense_bytes(move) >= 16 * LINE


@njit_inline
def bytes_touched(move: NativeMove) -> int:
    """Count bytes written and read. A read brings in its whole line, and only the first time."""
    size, read, step = 1, 1, LINE if move.depth else 0
    for number in range(move.depth):
        loop = move.loops[number]
        size *= loop.extent
        if loop.src | loop.index:
            read, step = read * loop.extent, min(step, abs(loop.src))
    if move.packed_loop.address:
        return size * (move.packed_loop.extent * max(move.itemsize, dst_itemsize(move)) + 1)
    return read * max(move.itemsize, step if read > 1 else 0) + size * dst_itemsize(move)


@njit
def transposes(move: NativeMove) -> bool:
    """Whether a simplified move reads in another order than it writes."""
    inner = 0
    for number in range(move.depth - 1, -1, -1):
        step = abs(move.loops[number].src) or inner
        if step < inner:
            return True
        inner = step
    return False


@njit_inline
def is_fill(move: NativeMove) -> bool:
    """Whether the innermost loop repeats one value of 1, 2, 4 or 8 bytes, side by side."""
    item, inner = move.itemsize, move.loops[move.depth - 1]
    if not move.depth or item > 8:
        return False
    return not item & item - 1 | inner.src | inner.index | inner.dst ^ item


@njit
def are_alike(first: NativeMove, second: NativeMove) -> bool:
    """Whether two moves that do not pick, reshape or have lanes differ only in addresses."""
    unlike = (
        first.itemsize ^ second.itemsize
        | first.depth ^ second.depth
        | first.conversion ^ second.conversion
        | first.packed_loop.address
        | (first.bound | second.bound | first.dst_loops.address | second.dst_loops.address)
    )
    for number in range(0 if unlike else first.depth):
        a, b = first.loops[number], second.loops[number]
        unlike |= a.extent ^ b.extent | a.src ^ b.src | a.dst ^ b.dst | a.coef ^ b.coef
    return not unlike


@njit_inline
def run_loop(loops: NativeLoop, depth: int) -> int:
    """Choose the inner loop of a nest in cache, where any will do. A short one is all overhead."""
    run = depth - 1
    for number in range(run - 1 if loops[run].extent < SHORT_LOOP else -1, -1, -1):
        if loops[number].extent > loops[run].extent:
            run = number
    return run
