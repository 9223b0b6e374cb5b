"""Blocking for a transposition that writes its tiles straight to the destination."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import divide, divide_up, log2
from jittensor_kernels.cpu.engine.workspace import new_job
from jittensor_kernels.cpu.families.tiles.blocking import set_strips, tile_code, walker
from jittensor_kernels.cpu.families.tiles.job import (
    COPIED_BYTES,
    COPIED_ROWS,
    MAX_COLUMNS,
    MAX_ROWS,
    Stores,
    TilesJob,
    Transposition,
)
from jittensor_kernels.cpu.host import CACHE_WAYS, LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Job, State, Traffic, Workspace
from jittensor_kernels.record import PAGE


@njit_inline
def _block(extent: int, wanted: int, multiple: int) -> int:
    """Cut `extent` into nearly equal blocks of whole tiles, each under twice `wanted`."""
    return divide_up(extent, max(1, divide(extent, wanted)) * multiple) * multiple


@njit_inline
def _is_about_a_multiple(pitch: int, period: int) -> bool:
    """Whether `pitch` is within a few bytes of one or more whole periods."""
    distance = abs(pitch) + 4
    return period <= distance and distance % period <= 8


@njit_inline
def _rows_collide(state: State, found: Transposition) -> bool:
    """Whether a tile has more rows in one set of L1 than that holds, and reads each line in parts.

    Addresses a page apart share a set. So do those that are a few bytes more or less.
    """
    crowd = 2 * CACHE_WAYS
    if found.row_index or state.vector_bytes == LINE or found.row_loops[0] < crowd:
        return False
    period = divide(PAGE * crowd, found.tile_rows)
    return period <= PAGE and _is_about_a_multiple(found.row_loops[1], period)


@njit_inline
def _choose_blocks(work: Workspace, job: TilesJob, traffic: Traffic, found: Transposition) -> None:
    state, rows, columns, shift = work.state, found.rows, found.columns, log2(found.slot)
    # Streamed columns need no locality, so small units can follow a strip's rows across a panel.
    # Each unit then lists its columns anew, which is too slow if their loops are short.
    follows = job.streams and found.column_loops[0] >= found.tile_columns
    area = (state.tiles_following_unit_bytes if follows else state.tiles_unit_bytes) >> shift
    band = (state.tiles_following_band_bytes if follows else state.tiles_band_bytes) >> shift
    strip = max(state.tiles_strip_bytes >> shift, state.tiles_strip_rows)
    if not job.rows_ahead:
        strip = state.tiles_across_strip_bytes >> shift
    elif traffic == Traffic.NEAR:
        strip, band = state.tiles_near_strip_bytes >> shift, state.tiles_near_band_bytes >> shift
    strip = max(strip, divide(area, columns))
    strip = _block(rows, min(strip, MAX_ROWS // 2), found.tile_rows)
    band = min(max(band, divide(area, strip)), MAX_COLUMNS // 2)
    band = _block(columns, band, found.tile_columns)
    if job.copies_rows:
        strip, band, follows = COPIED_ROWS, COPIED_BYTES >> shift, True
    set_strips(work, job, found, strip, band)
    job.last_row, job.last_column = rows - found.tile_rows, columns - found.tile_columns
    most = max(1, divide(state.tiles_panel_columns, job.band_columns)) if follows else 1
    job.panel_bands = divide_up(job.bands, divide_up(job.bands, most))


@njit_inline
def _tiles_job(work: Workspace, move: NativeMove, traffic: Traffic, found: Transposition) -> Job:
    job = TilesJob(new_job(work, TilesJob.nbytes, move, Family.TILES, walker(work, found)).address)
    state, high, shift = work.state, found.tile_rows, log2(found.slot)
    job.streams = traffic == Traffic.STREAMED and found.streamer == Family.TILES
    job.shifts = job.streams and not found.whole_lines
    job.copies_rows = _rows_collide(state, found)
    job.prefetches = traffic != Traffic.NEAR
    # Such columns start in only one or two sets of L1, and evict each other if written in turn.
    columns_collide = _is_about_a_multiple(found.column_loops[1], PAGE // 2)
    must_go_down = job.prefetches or (columns_collide and not job.copies_rows)
    across = 0 if must_go_down else state.tiles_across_bytes >> shift
    job.rows_ahead = 0 if across else LINE >> shift
    _choose_blocks(work, job, traffic, found)
    if job.shifts:
        strips = divide_up(state.tiles_shifted_tiles * high, job.strip_rows)
        job.least_units = job.panel_bands * strips
        job.write_lines = tile_code(work, found, Stores.SHIFTED)
    elif job.streams or (found.whole_lines and found.rows >= state.tiles_aligned_tiles * high):
        job.write_lines = tile_code(work, found, Stores.STREAMED if job.streams else Stores.SPLICED)
    across = divide(across, found.tile_columns) * found.tile_columns
    job.step_columns = min(max(across, found.tile_columns), job.band_columns)
    step_tiles = max(1, divide(state.tiles_step_bytes >> shift, high * job.step_columns))
    job.step_rows = step_tiles * high if job.prefetches else job.strip_rows
    return job


def build(host: Host) -> Callable[..., object]:
    return _tiles_job
