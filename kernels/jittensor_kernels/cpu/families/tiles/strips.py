"""Finds a unit of a transposition: a strip of rows across a band of columns."""

from jittensor_kernels.cpu.engine.walk import divide, locate
from jittensor_kernels.cpu.families.tiles.job import StripsJob
from jittensor_kernels.cpu.jit import njit_inline


@njit_inline
def locate_strip(job: StripsJob, unit: int) -> tuple[int, int, int, int]:
    """Return the offsets of a unit's first column in row 0 and of its matrix in the destination,
    and its first row and column."""
    matrix = divide(unit, job.strips * job.bands)
    unit -= matrix * job.strips * job.bands
    first_band = divide(unit, job.strips * job.panel_bands) * job.panel_bands
    unit, width = unit - first_band * job.strips, min(job.panel_bands, job.bands - first_band)
    strip = divide(unit, width)
    band = first_band + unit - strip * width
    src, dst, _, _ = locate(job.levels, job.depth, matrix)
    row = min(strip * job.strip_rows, job.last_row)
    column = min(band * job.band_columns, job.last_column)
    found = job.found
    return src + found.src_start + column * found.item, dst + found.dst_start, row, column
