"""The buffered family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import (
    call_function,
    divide,
    divide_up,
    list_offsets,
)
from jittensor_kernels.cpu.families.buffered.job import BufferedJob
from jittensor_kernels.cpu.families.tiles import ladder
from jittensor_kernels.cpu.families.tiles.job import MAX_ROWS, Stores, Tile
from jittensor_kernels.cpu.families.tiles.strips import locate_strip
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.records import TABLE_BYTES
from jittensor_kernels.cpu.simd.memory import (
    copy_line,
    copy_short,
    prefetch,
    prefetch_for_write,
    stack_space,
)
from jittensor_kernels.record import WORD, Words

_place_space = stack_space(LINE * WORD)


@njit_inline
def _stream_out(at: int, limit: int, shift: int) -> None:
    """Write the bytes from `at` to `limit`, which wait in scratch `shift` further on."""
    if at % LINE:
        copy_short(at, at + shift, min(-at % LINE, limit - at))
        at += -at % LINE
    while at + LINE <= limit:
        copy_line(at, at + shift, True)
        at += LINE
    if at < limit:
        copy_short(at, at + shift, limit - at)


@njit_inline
def _buffered(
    job: BufferedJob,
    src: int,
    dst: int,
    _: int,
    __: int,
    scratch: int,
    start: int,
    stop: int,
    transpose: int,
) -> None:
    """`transpose` is one tile's routine, to be inlined, or 0 to call the job's."""
    found, band, pitch, code = job.found, job.band_columns, job.pitch, transpose or job.transpose
    item, tile_rows, tile_columns = found.item, found.tile_rows, found.tile_columns
    rows, columns = Words(scratch), Words(scratch + 2 * MAX_ROWS * WORD)
    places, filling = Words(_place_space()), scratch + TABLE_BYTES
    for number in range(tile_columns):
        places[number] = number * pitch
    # A unit's rows start `lead` before its strip, and end `lag` before the next.
    lead, lag = divide_up(LINE, item), 0
    if found.whole_lines and (dst + found.dst_start) & item - 1 == 0:
        lead = lag = divide((dst + found.dst_start) % LINE, item)
    full, band_steps = filling + band * pitch, divide_up(band, job.step_columns)
    waiting = low = high = 0
    is_first = is_last = False

    # The last round has no rows, and only writes.
    next_src, next_dst, next_row, next_column = locate_strip(job, start)
    for unit in range(start, stop + 1):
        here_src, here_dst, first_row, first_column = next_src, next_dst, next_row, next_column
        next_src, next_dst, next_row, next_column = locate_strip(job, unit + 1)
        end = first_row + job.strip_rows - lag
        if first_row + job.strip_rows >= found.rows:
            end = found.rows
        first = min(first_row - min(lead, first_row), end - tile_rows)
        row_count, source = end - first if unit < stop else 0, src + here_src
        list_offsets(rows, found.row_loops, found.row_depth, first, row_count, 0)
        list_offsets(
            Words(rows.address + row_count * WORD),
            found.row_loops,
            found.row_depth,
            next_row - min(lead, next_row),
            job.rows_ahead,
            next_src - here_src,
        )

        # Prefetches and writes are both spread evenly over the steps.
        row = column = fetched = written = fetch_credit = write_credit = 0
        steps = steps_left = divide_up(row_count, tile_rows) * band_steps
        while True:
            write_credit += waiting
            while write_credit > 0 and written < waiting:
                target = columns[written]
                at = target + low if is_first else (target + low) & -LINE
                limit = target + high if is_last else (target + high) & -LINE
                _stream_out(at, limit, full + written * pitch - target)
                write_credit -= steps
                written += 1
            if steps_left == 0:
                break
            steps_left -= 1
            fetch_credit += tile_rows
            while fetch_credit > 0 and fetched < row_count:
                prefetch(source + rows[fetched + job.rows_ahead], band * item)
                fetch_credit -= band_steps
                fetched += 1
            step_end, offsets = min(column + job.step_columns, band), rows.address + row * WORD
            while column < step_end:
                column = min(column, band - tile_columns)
                into = filling + column * pitch + row * item
                at = source + column * item
                call_function(code, at, offsets, into, places, tile_rows, tile_columns, 0)
                column += tile_columns
            if column == band:
                row, column = min(row + tile_rows, row_count - tile_rows), 0

        filling, full, waiting = full, filling, band
        base = dst + here_dst + first * item
        list_offsets(columns, found.column_loops, found.column_depth, first_column, waiting, base)
        low = (first_row - first) * item
        high = (min(first_row + job.strip_rows, found.rows) - first) * item
        is_first, is_last = first_row == 0, end == found.rows
        # A line that a column only partly fills goes through the cache, so fetch it early.
        for number in range(waiting if is_first or is_last else 0):
            target = columns[number]
            if is_first and target % LINE:
                prefetch_for_write(target)
            if is_last and (target + high) % LINE:
                prefetch_for_write(target + high)


def build(host: Host, tile: Tile | None) -> Callable[..., object]:
    return specialize(_buffered, transpose=ladder.build(host, tile, Stores.PLAIN) if tile else 0)
