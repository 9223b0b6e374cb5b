"""Blocking for a streamed transposition that passes through scratch."""

from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.loader import Kernel
from jittensor_kernels.cpu.records import MAX_COLUMNS, MAX_ROWS, Buffered, Level
from jittensor_kernels.cpu.schedule.boxes import box_count, even_block
from jittensor_kernels.cpu.schedule.job import Job, stores
from jittensor_kernels.cpu.schedule.tiles import Transposition

RUN_BYTES = 512
"""Of a column in a strip, and of a row in a band."""
UNIT_BYTES = 32 << 10
STEP_BYTES = 512
"""Transposed between two looks at what to prefetch and write."""
BYTES_AHEAD = 4096
CACHE_WAYS = 8
"""So many rows can be read together, however far apart they are."""


def needs_buffer(found: Transposition, host: Host) -> bool:
    """Whether streaming straight from tiles, or by way of a staged box, would be slower."""
    item = found.tile.item
    if not host.splits_lines or item != found.tile.slot:
        return False
    column_bytes = found.rows * item
    if found.whole_lines:
        return column_bytes >= 2 * LINE and host.streams_collide(found.across[0].dst)
    # A short ragged column is mostly ends, which a staged box joins to its neighbours.
    return column_bytes >= 2 * RUN_BYTES and found.columns * item >= LINE


def buffered_job(found: Transposition) -> Job:
    tile, rows, columns = found.tile, found.rows, found.columns
    item = tile.item
    tile = tile._replace(rows=min(tile.rows, max(CACHE_WAYS, tile.register // item)))
    strip = min(max(RUN_BYTES, UNIT_BYTES // columns) // item, MAX_ROWS // 2)
    strip = _round_up(even_block(rows, strip), LINE // item)
    band = min(max(RUN_BYTES, UNIT_BYTES // strip) // item, MAX_COLUMNS // 2)
    band = min(columns, _round_up(even_block(columns, band), tile.columns))
    step = max(1, STEP_BYTES // (tile.rows * tile.columns * item)) * tile.columns
    strips = Level(-(-rows // strip), strip, rows, 0, 0, 1, 0)
    bands = Level(-(-columns // band), band, columns - band, item, 0, 0, 1)
    levels = [bands, strips, *found.outer_levels]
    job = Job(found.move)
    record = Buffered(
        **found.geometry(job, levels),
        strip_rows=strip,
        band_columns=band,
        step_columns=step,
        rows_ahead=min(max(tile.rows, BYTES_AHEAD // (band * item)), strip),
        # An odd number of lines, so that the columns do not collide in scratch as well.
        pitch=(strip * item // LINE + 1 | 1) * LINE,
        whole_lines=found.whole_lines,
    )
    words = f"{rows} x {columns} items in blocks of {strip} x {band}{stores(True)}"
    return job.finish(Kernel("buffered", (tile,)), box_count(levels), record, words)


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
