"""The tiles family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import (
    call_function,
    divide,
    list_offsets,
    picked,
)
from jittensor_kernels.cpu.families.tiles import ladder
from jittensor_kernels.cpu.families.tiles.job import (
    COPIED_BYTES,
    COPIED_ROWS,
    MAX_COLUMNS,
    MAX_ROWS,
    Stores,
    Tile,
    TilesJob,
)
from jittensor_kernels.cpu.families.tiles.shifted import (
    place_in_panel,
    prefetch_ends,
    to_lines,
    write_shifted,
)
from jittensor_kernels.cpu.families.tiles.strips import locate_strip
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import njit_inline, specialize
from jittensor_kernels.cpu.records import TABLE_BYTES
from jittensor_kernels.cpu.simd.memory import (
    copy_bytes,
    copy_line,
    copy_short,
    prefetch,
    splice_line,
)
from jittensor_kernels.record import WORD, Words

_ROW_TABLE_BYTES = MAX_ROWS * WORD + LINE
_SEAM_BYTES = (LINE + 1) * LINE


@njit_inline
def _list_rows(job: TilesJob, table: Words, indices: int, first: int, count: int) -> None:
    """List where rows start in the source. The row after the last is the first."""
    found = job.found
    if not found.row_index:
        list_offsets(table, found.row_loops, found.row_depth, first, count, 0)
        return
    row = first % found.rows
    for number in range(count):
        table[number] = picked(job.move, indices + row * found.row_index) * job.move.pick_src
        row = row + 1 if row + 1 < found.rows else 0


@njit_inline
def _copy_rows(src: int, rows: Words, count: int, nbytes: int, table: Words) -> None:
    """Copy a unit's rows to just after a table, and list their offsets from it there."""
    for number in range(count):
        table[number] = COPIED_ROWS * WORD + number * (COPIED_BYTES + LINE)
        copy_bytes(table.address + table[number], src + rows[number], nbytes)


@njit_inline
def _continues(dst: int, columns: Words, count: int, pitch: int, open_line: int) -> bool:
    """Whether `count` columns follow one another in memory, from the end of the last one."""
    breaks = 0
    for number in range(count):
        breaks |= (dst + columns[number]) ^ (open_line + number * pitch)
    return breaks == 0


@njit_inline
def _write_seam(
    job: TilesJob,
    src: int,
    rows: int,
    dst: int,
    columns: Words,
    done: int,
    seam: int,
    open_line: int,
) -> int:
    """Write the first tile of some columns, of which `done` are written, and return the open line.

    The open line holds the end of the last column, which waits at `seam` for what follows it.
    """
    count, pitch = job.found.tile_columns, job.found.rows * job.found.item
    skew = dst % LINE
    dst -= skew
    if _continues(dst, columns, count, pitch, open_line):
        call_function(job.write_lines, src, rows, dst, columns, seam, skew)
        return open_line + count * pitch
    to_lines(job, src, rows, seam + LINE)
    earlier = seam
    for number in range(done, count):
        line, ends = dst + columns[number], seam + (number + 1) * LINE
        if line == open_line:
            splice_line(line, earlier, ends, skew, job.streams)
        else:
            copy_short(open_line, earlier, skew if open_line else 0)
            copy_short(line + skew, ends + skew, LINE - skew)
        open_line, earlier = line + pitch, ends
    copy_line(seam, earlier, False)
    return open_line


@njit_inline
def _tiles(
    job: TilesJob,
    src: int,
    dst: int,
    indices: int,
    _: int,
    scratch: int,
    start: int,
    stop: int,
    upcoming: int,
    transpose: int,
    stream: int,
) -> None:
    """`transpose` and `stream` are one tile's routines, to be inlined, or 0 to call the job's."""
    found = job.found
    item, tile_rows, tile_columns = found.item, found.tile_rows, found.tile_columns
    aligned = job.write_lines != 0 and (dst + found.dst_start) & item - 1 == 0
    shifts = aligned and job.shifts
    skew = (dst + found.dst_start) % LINE if aligned and not shifts else 0
    streams, turn = aligned and job.streams, divide(skew, item)
    step_columns = tile_columns if streams else job.step_columns
    seam, rows = scratch, scratch + _SEAM_BYTES
    next_rows, columns = rows + _ROW_TABLE_BYTES, rows + 2 * _ROW_TABLE_BYTES
    rows_above = columns + MAX_COLUMNS * WORD + LINE * WORD
    listed_band = listed_strip = next_listed_strip = -1
    open_line = next_src = next_dst = next_row = next_column = 0

    # Each round lists the rows of the unit after it, for the prefetches.
    for unit in range(start - 1, stop):
        here_src, here_dst, first_row, first_column = next_src, next_dst, next_row, next_column
        rows, next_rows = next_rows, rows
        listed_strip, next_listed_strip = next_listed_strip, listed_strip
        next_count = 0
        if unit + 1 < stop or job.prefetches:
            next_src, next_dst, next_row, next_column = locate_strip(job, unit + 1)
            next_count = min(job.strip_rows, found.rows - next_row)
            if next_row != next_listed_strip:
                next_listed_strip, first = next_row, next_row + found.rows - turn
                _list_rows(job, Words(next_rows), indices, first, next_count)
        if unit < start:
            continue
        row_count = min(job.strip_rows, found.rows - first_row)
        column_count = min(job.band_columns, found.columns - first_column)
        if first_column != listed_band:
            listed_band = first_column
            list_offsets(
                Words(columns), found.column_loops, found.column_depth, listed_band, column_count, 0
            )
        target, at_seam = dst + here_dst + first_row * item, skew != 0 and first_row == 0
        # The next unit's rows are prefetched in order, spread evenly over this unit's tiles.
        next_bytes = min(job.band_columns, found.columns - next_column) * item
        later = (upcoming if upcoming and unit + 1 == job.units else src) + next_src
        pace = job.prefetches * next_count * step_columns
        credit = fetched = above = 0
        lacks_above = False
        if shifts:
            above, ago = place_in_panel(job, first_column)
            above, lacks_above = scratch + TABLE_BYTES + above, first_row > 0 and unit - ago < start
            if lacks_above:
                _list_rows(job, Words(rows_above), indices, (first_row - 1) & -tile_rows, tile_rows)
            prefetch_ends(job, target, Words(columns), column_count, first_row, row_count)
        lead, unit_src, unit_rows = min(job.rows_ahead, row_count), src + here_src, rows
        if job.copies_rows:
            unit_src = unit_rows = scratch + TABLE_BYTES // 2
            nbytes = column_count * item
            _copy_rows(src + here_src, Words(rows), row_count, nbytes, Words(unit_rows))

        done = 0
        while done < column_count:
            column = min(done, column_count - tile_columns)
            width = min(step_columns, column_count - column)
            source, table = unit_src + column * item, Words(columns + column * WORD)
            beside = table[min(width, column_count - column - 1)] - table[0]
            if lacks_above:
                to_lines(job, src + here_src + column * item, rows_above, above + done * LINE)
            row = 0
            while row < row_count:
                row = min(row, row_count - tile_rows)
                is_seam = at_seam and not row
                count = tile_rows if is_seam or streams else min(job.step_rows, row_count - row)
                credit += pace * count
                while credit > 0 and fetched < next_count:
                    prefetch(later + Words(next_rows)[fetched], next_bytes)
                    credit -= row_count * column_count
                    fetched += 1
                offsets, top = unit_rows + row * WORD, target + row * item - skew
                if is_seam:
                    for first in range(done - column, width, tile_columns):
                        at = min(first, width - tile_columns)
                        left, places = source + at * item, Words(table.address + at * WORD)
                        open_line = _write_seam(
                            job, left, unit_rows, target, places, first - at, seam, open_line
                        )
                elif shifts:
                    lines = above + done * LINE
                    write_shifted(job, source, offsets, top, table, first_row + row, lines, seam)
                elif streams:
                    call_function(
                        stream or job.write_lines, source, offsets, top, table, seam + LINE, 0
                    )
                else:
                    # At the foot of these columns, the head of the next ones is prefetched.
                    ahead = lead * item + LINE - 1 if lead else 0
                    if lead and row + lead >= row_count:
                        ahead += beside - row_count * item
                    call_function(
                        transpose or job.transpose, source, offsets, top, table, count, width, ahead
                    )
                row += count
            done += step_columns
    if open_line:
        copy_short(open_line, seam, skew)


def build(host: Host, tile: Tile | None) -> Callable[..., object]:
    if tile is None:
        return specialize(_tiles, transpose=0, stream=0)
    transpose, stream = (ladder.build(host, tile, kind) for kind in (Stores.PLAIN, Stores.STREAMED))
    return specialize(_tiles, transpose=transpose, stream=stream)
