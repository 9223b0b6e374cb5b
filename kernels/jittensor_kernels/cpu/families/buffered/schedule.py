"""Blocking for a streamed transposition that passes through scratch."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.boxes import even_block
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import new_job
from jittensor_kernels.cpu.families.buffered.job import BufferedJob
from jittensor_kernels.cpu.families.tiles.blocking import set_strips, walker
from jittensor_kernels.cpu.families.tiles.job import MAX_COLUMNS, MAX_ROWS, Transposition
from jittensor_kernels.cpu.host import CACHE_WAYS, LINE, Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Job, Traffic, Workspace


@njit_inline
def _block(extent: int, wanted: int, multiple: int) -> int:
    return divide_up(even_block(extent, wanted), multiple) * multiple


@njit_inline
def _buffered_job(work: Workspace, move: NativeMove, _: Traffic, found: Transposition) -> Job:
    state, variant = work.state, walker(work, found)
    job = BufferedJob(new_job(work, BufferedJob.nbytes, move, Family.BUFFERED, variant).address)
    item, columns, wide = found.item, found.columns, found.tile_columns
    high = min(found.tile_rows, max(CACHE_WAYS, divide(found.register, found.slot)))
    found.tile_rows = high
    area = divide(state.buffered_unit_bytes, item)
    strip = max(divide(state.buffered_strip_bytes, item), divide(area, columns))
    strip = _block(found.rows, min(strip, MAX_ROWS // 4), divide(LINE, found.slot))
    band = max(divide(state.buffered_band_bytes, item), divide(area, strip))
    band = min(columns, _block(columns, min(band, MAX_COLUMNS // 2), wide))
    set_strips(work, job, found, strip, band)
    job.last_row, job.last_column = found.rows, columns - band
    job.panel_bands, job.streams = job.bands, True
    job.step_columns = max(1, divide(state.buffered_step_bytes, high * wide * item)) * wide
    job.rows_ahead = min(max(high, divide(state.buffered_ahead_bytes, band * item)), strip)
    # An odd number of lines, so that the columns do not collide in scratch as well.
    job.pitch = (divide_up((strip + divide_up(LINE, item)) * item, LINE) | 1) * LINE
    return job


def build(host: Host) -> Callable[..., object]:
    return _buffered_job
