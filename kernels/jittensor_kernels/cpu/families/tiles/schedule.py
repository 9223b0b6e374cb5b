"""Blocking for a transposition that writes its tiles straight to the destination."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import divide, divide_up, log2
from jittensor_kernels.cpu.engine.workspace import new_job
from jittensor_kernels.cpu.families.tiles.blocking import set_strips, tile_code, walker
from jittensor_kernels.cpu.families.tiles.job import (
    MAX_COLUMNS,
    MAX_ROWS,
    Stores,
    TilesJob,
    Transposition,
)
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Job, Traffic, Workspace

STRIP_BYTES = 128
STRIP_ROWS = 32
"""A strip has at least these. Memory takes streamed lines faster in pairs than singly."""
LONG_COLUMN_TILES = 8
"""In cache, a shorter column costs more to align at its seam than aligning saves."""
BAND_BYTES = 1024
"""Of each row, at least. Far-apart rows each cost a page walk and a new stream of reads."""
STEP_BYTES = 1024
UNIT_BYTES = 16 << 10
"""The next unit is prefetched while this one is moved, so both should fit the nearest cache."""
FOLLOWING_UNIT_BYTES = 8 << 10
FOLLOWING_BAND_BYTES = 256
"""Units that follow the rows go on with the same streams of reads, so they can be smaller."""
NEAR_STRIP_BYTES, NEAR_BAND_BYTES = 2048, 256
"""In a core's own cache, stores miss dearer than loads, so units run far down each column."""
PANEL_COLUMNS = 1536
"""Each may have a page of its own, and the second-level TLB should hold them all."""
SHIFTED_TILES = 16
"""A thread goes at least so far down a panel, since it starts by repeating the tile above."""


@njit_inline
def _block(extent: int, wanted: int, multiple: int) -> int:
    """Cut `extent` into nearly equal blocks of whole tiles, each under twice `wanted`."""
    return divide_up(extent, max(1, divide(extent, wanted)) * multiple) * multiple


@njit_inline
def _choose_blocks(work: Workspace, job: TilesJob, traffic: Traffic, found: Transposition) -> None:
    rows, columns, shift = found.rows, found.columns, log2(found.slot)
    # Streamed columns need no locality, so small units can follow a strip's rows across a panel.
    # Each unit then lists its columns anew, which is too slow if their loops are short.
    follows = job.streams and found.column_loops[0] >= found.tile_columns
    area = (FOLLOWING_UNIT_BYTES if follows else UNIT_BYTES) >> shift
    band = (FOLLOWING_BAND_BYTES if follows else BAND_BYTES) >> shift
    strip = max(STRIP_BYTES >> shift, STRIP_ROWS)
    if traffic == Traffic.NEAR:
        strip, band = NEAR_STRIP_BYTES >> shift, NEAR_BAND_BYTES >> shift
    strip = max(strip, divide(area, columns))
    strip = _block(rows, min(strip, MAX_ROWS // 2), found.tile_rows)
    band = min(max(band, divide(area, strip)), MAX_COLUMNS // 2)
    set_strips(work, job, found, strip, _block(columns, band, found.tile_columns))
    job.last_row, job.last_column = rows - found.tile_rows, columns - found.tile_columns
    most = max(1, divide(PANEL_COLUMNS, job.band_columns)) if follows else 1
    job.panel_bands = divide_up(job.bands, divide_up(job.bands, most))


@njit_inline
def _tiles_job(work: Workspace, move: NativeMove, traffic: Traffic, found: Transposition) -> Job:
    job = TilesJob(new_job(work, TilesJob.nbytes, move, Family.TILES, walker(work, found)).address)
    high, shift = found.tile_rows, log2(found.slot)
    job.streams = traffic == Traffic.STREAMED and found.streamer == Family.TILES
    job.shifts = job.streams and not found.whole_lines
    _choose_blocks(work, job, traffic, found)
    if job.shifts:
        job.least_units = job.panel_bands * divide_up(SHIFTED_TILES * high, job.strip_rows)
        job.write_lines = tile_code(work, found, Stores.SHIFTED)
    elif job.streams or (found.whole_lines and found.rows >= LONG_COLUMN_TILES * high):
        job.write_lines = tile_code(work, found, Stores.STREAMED if job.streams else Stores.SPLICED)
    job.prefetches, job.rows_ahead = traffic != Traffic.NEAR, LINE >> shift
    step_tiles = max(1, STEP_BYTES >> log2(high * found.tile_columns) + shift)
    job.step_rows = step_tiles * high if job.prefetches else job.strip_rows
    return job


def build(host: Host) -> Callable[..., object]:
    return _tiles_job
