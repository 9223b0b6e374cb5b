"""The edges of a streamed transposition whose columns start at different places in a line.

Each line is begun by the tile above, which waits in scratch as a line for each column. What no
tile above or below completes is written through the cache.
"""

from jittensor_kernels.cpu.engine.walk import call_function, divide, divide_up
from jittensor_kernels.cpu.families.tiles.job import TilesJob
from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.simd.memory import copy_short, prefetch_for_write, stack_space
from jittensor_kernels.record import WORD, Words

_place_space = stack_space(LINE * WORD)


@njit
def to_lines(job: TilesJob, src: int, rows: int, lines: int) -> None:
    """Transpose one tile into scratch, a line for each column."""
    places, high, wide = Words(_place_space()), job.found.tile_rows, job.found.tile_columns
    for number in range(wide):
        places[number] = number * LINE
    call_function(job.transpose, src, rows, lines, places, high, wide, 0)


@njit_inline
def place_in_panel(job: TilesJob, first_column: int) -> tuple[int, int]:
    """Return the offset of a band's waiting lines, and how many units ago they were left."""
    band = divide_up(first_column, job.band_columns)
    first = divide(band, job.panel_bands) * job.panel_bands
    return (band - first) * job.band_columns * LINE, min(job.panel_bands, job.bands - first)


@njit_inline
def prefetch_ends(
    job: TilesJob, dst: int, columns: Words, count: int, first_row: int, row_count: int
) -> None:
    """Fetch the lines that a unit will write only in part."""
    for number in range(count if first_row == 0 else 0):
        prefetch_for_write(dst + columns[number])
    for number in range(count if first_row + row_count == job.found.rows else 0):
        last = dst + columns[number] + row_count * job.found.item - 1
        prefetch_for_write(last)
        prefetch_for_write(last - LINE)


@njit_inline
def write_shifted(
    job: TilesJob, src: int, rows: int, dst: int, columns: Words, row: int, above: int, spare: int
) -> None:
    """Write the tile that starts at `row`. The last one steps back over the one above."""
    found = job.found
    if row == 0:
        to_lines(job, src, rows, above)
        for number in range(found.tile_columns):
            start = dst + columns[number]
            copy_short(start, above + number * LINE, LINE - start % LINE)
    elif row + found.tile_rows < found.rows:
        call_function(job.write_lines, src, rows, dst, columns, above)
    else:
        to_lines(job, src, rows, spare)
        known = -found.rows * found.item % LINE
        for number in range(found.tile_columns):
            start, at = dst + columns[number] + known, number * LINE
            skew = start % LINE
            copy_short(start - skew, above + at + LINE - skew, skew)
            copy_short(start, spare + at + known, LINE - known)
