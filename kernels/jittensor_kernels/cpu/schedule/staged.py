"""Splits a move into steps on a box that stays in cache: fill it, convert it, write it out."""

from collections.abc import Callable, Sequence

from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.loader import Kernel
from jittensor_kernels.cpu.records import SCRATCH_BYTES, Staged, Unaligned
from jittensor_kernels.cpu.schedule.boxes import Boxes, box_count, offset_table
from jittensor_kernels.cpu.schedule.job import Job, Traffic, pair_bytes, stores
from jittensor_kernels.cpu.schedule.lookahead import lookahead
from jittensor_kernels.move import Conversion, Loop, Move, positions
from jittensor_kernels.simplify import merge

Scheduler = Callable[[Move, Traffic], Job]

STRETCH_BYTES = 1536
"""Of the destination, per box: each stretch has a partial line at both ends."""
SOURCE_BYTES = 256
BOX_BYTES = 16 << 10

PIECE_ITEMS = 1024

_BYTES = Conversion("uint8", "uint8")


def staged_job(move: Move, traffic: Traffic, schedule: Scheduler) -> Job:
    """Schedule a conversion, or a copy that can only be streamed by way of scratch."""
    boxes = _cut(move)
    pair, inside = pair_bytes(move), [loop for loop in boxes.inside if loop.extent > 1]
    dense = [positions(inside[i + 1 :]) for i in range(len(inside))]
    job = Job(move)

    def nest(src: Sequence[int], dst: Sequence[int], coef: Sequence[int] = ()) -> list[Loop]:
        strides = zip(inside, src, dst, coef or [0] * len(inside), strict=True)
        return [Loop(loop.extent, *others) for loop, *others in strides]

    def to_scratch(item: int, strides: list[int], gather_stride: int, traffic: Traffic) -> Job:
        loops = nest(strides, [item * step for step in dense])
        loops = [new._replace(index=old.index) for new, old in zip(loops, inside, strict=True)]
        gather = move.gather._replace(src=gather_stride, coef=0) if move.gather else None
        return schedule(Move(tuple(loops), item, gather=gather), traffic)

    def long_runs(item: int, strides: list[int]) -> bool:
        """Whether a side can be used in place: calls on shorter runs would be all overhead."""
        run = _dense_items(inside, strides, [item * step for step in dense])
        return run * move.dst_itemsize >= min(4 * LINE, boxes.items * move.dst_itemsize)

    src, dst = [loop.src for loop in inside], [loop.dst for loop in inside]
    coef = [loop.coef * pair for loop in inside]
    fill = spread = scatter = 0
    fetches = True
    if move.gather or not long_runs(move.itemsize, src):
        reading = Traffic.NEAR if traffic is Traffic.NEAR else Traffic.SHARED
        filler = to_scratch(move.itemsize, src, move.gather.src if move.gather else 0, reading)
        fill = job.child("filled", filler)
        # Tiles prefetch as they go, which hides their shuffles behind the reads.
        fetches = filler.kernel.module != "tiles"
        src = [move.itemsize * step for step in dense]
    gathered_coef = move.gather.coef * pair if move.gather else 0
    if gathered_coef or (pair and not long_runs(0, coef)):
        spread = job.child(
            "coefficients laid out", to_scratch(pair, coef, gathered_coef, Traffic.NEAR)
        )
        coef = [pair * step for step in dense]
    if not long_runs(move.dst_itemsize, dst):
        packed = [move.dst_itemsize * step for step in dense]
        scatter = job.child(
            "written", schedule(Move(tuple(nest(packed, dst)), move.dst_itemsize), Traffic.NEAR)
        )
        dst = packed

    unit = Loop(1, move.itemsize, move.dst_itemsize, pair if spread else 0)
    loops = list(merge(nest(src, dst, coef)))
    run = loops.pop() if loops else unit
    run_items = run.extent * (1 if move.conversion else move.itemsize)
    levels, runs = boxes.levels(pair), offset_table(loops, 1)
    spread_at = _whole_lines(boxes.items * move.itemsize)
    stream = traffic is Traffic.STREAMED and not scatter
    record = Staged(
        levels=job.table(levels),
        depth=len(levels),
        runs=job.table(runs),
        run_count=len(runs),
        run_items=run_items,
        fill=fill,
        spread=spread,
        spread_at=spread_at,
        scatter=scatter,
        scatter_at=spread_at + _whole_lines(boxes.items * pair),
        lookahead=lookahead(
            job, move._replace(loops=tuple(inside)), traffic if fetches else Traffic.NEAR
        ),
        stream=stream,
    )
    kernel = Kernel("staged", (move.conversion or _BYTES, bool(spread)))
    words = f"{_describe(move.conversion)}boxes of {boxes.items} items{stores(stream)}"
    return job.finish(kernel, box_count(levels), record, words)


def unaligned_job(move: Move, schedule: Scheduler) -> Job:
    """Schedule a reshape whose two nests share only a position."""
    pair, piece = pair_bytes(move), min(PIECE_ITEMS, move.size)
    src_loops = move.loops[::-1] or (Loop(1, 0, 0),)
    dst_loops = (move.dst_loops or (Loop(1, 0, 0),))[::-1]
    job = Job(move)
    convert = 0
    if move.conversion:
        loop = Loop(piece, move.itemsize, move.dst_itemsize, coef=1 if pair else 0)
        dense = Move((loop,), move.itemsize, conversion=move.conversion)
        convert = job.child("converted", schedule(dense, Traffic.NEAR))
    record = Unaligned(
        src_loops=job.table([(loop.extent, loop.src) for loop in src_loops]),
        coef_loops=job.table([(loop.extent, loop.coef * pair) for loop in src_loops]),
        src_depth=len(src_loops),
        dst_loops=job.table([(loop.extent, loop.dst) for loop in dst_loops]),
        dst_depth=len(dst_loops),
        items=move.size,
        piece_items=piece,
        src_item=move.itemsize,
        dst_item=move.dst_itemsize,
        pair_bytes=pair,
        convert=convert,
    )
    words = "item by item, since the two sides' factors do not align"
    return job.finish(Kernel("unaligned"), -(-move.size // piece), record, words)


def _cut(move: Move) -> Boxes:
    scratch_item = move.itemsize + pair_bytes(move) + move.dst_itemsize * bool(move.conversion)
    stretch = STRETCH_BYTES
    while True:
        boxes = Boxes(move.loops)
        boxes.cover_destination(stretch // move.dst_itemsize)
        boxes.cover_source(SOURCE_BYTES // move.itemsize)
        boxes.fill(BOX_BYTES // move.wider_itemsize)
        if boxes.items * scratch_item <= SCRATCH_BYTES // 4:
            return boxes
        stretch //= 2


def _dense_items(loops: list[Loop], strides: list[int], dense: list[int]) -> int:
    """Return how many items the innermost loops cover while they have the `dense` strides."""
    items = 1
    for loop, stride, wanted in reversed(list(zip(loops, strides, dense, strict=True))):
        if stride != wanted:
            break
        items *= loop.extent
    return items


def _whole_lines(nbytes: int) -> int:
    return -(-nbytes // LINE) * LINE


def _describe(conversion: Conversion | None) -> str:
    if conversion is None:
        return ""
    swapped = ", bytes swapped" * (conversion.swap_src or conversion.swap_dst)
    return f"{conversion.src} to {conversion.dst}{', scaled' * conversion.scaled}{swapped}, in "
