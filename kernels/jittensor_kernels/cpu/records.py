"""The tables that schedulers fill and kernels read. Every field is one int64.

A field that names a table holds its address. Offsets into indices and coefficients are in bytes.
"""

from typing import NamedTuple

WORD = 8
"""Bytes in a field, and in a gather's index."""

ALL_BUFFERS = -1
"""As the source of a task, it passes the table of addresses in place of one of them."""

SCRATCH_BYTES = 1 << 20
"""The working memory of one thread."""

MAX_LOOKAHEADS = 4
"""How many strands of a woven job are prefetched."""

MAX_COLUMNS = 1024
MAX_ROWS = 512
"""A unit of a transposition is at most this large, so that its tables fit on the stack."""


class Offsets(NamedTuple):
    src: int
    dst: int
    coef: int
    indices: int


class Level(NamedTuple):
    """One loop over boxes, innermost first. Box `i` starts at position `min(i * block, last)`."""

    boxes: int
    block: int
    last: int
    src: int
    dst: int
    coef: int
    indices: int


class Lookahead(NamedTuple):
    """The pieces of a box of the source, in memory order, to prefetch during the box before."""

    pieces: int
    piece_count: int
    piece_bytes: int
    pace: int
    """Bytes written between one piece and the next."""
    gather_stride: int


class Rows(NamedTuple):
    levels: int
    depth: int
    runs: int
    run_count: int
    run_bytes: int
    gather_stride: int
    lookahead: int


class General(NamedTuple):
    levels: int
    depth: int
    runs: int
    run_count: int
    run_items: int
    src_step: int
    dst_step: int
    index_step: int
    gather_stride: int
    item: int


class Narrow(NamedTuple):
    levels: int
    depth: int
    runs: int
    run_count: int
    run_cells: int
    planes: int
    """The offset of each source plane, then of each destination plane."""
    whole_lines: int
    """Whether a step that starts on a line in one destination plane does so in all."""


class Tiles(NamedTuple):
    levels: int
    depth: int
    src_start: int
    dst_start: int
    row_loops: int
    """(extent, source stride) pairs, innermost first, of the loops dense in the destination."""
    row_depth: int
    rows: int
    strip_rows: int
    column_loops: int
    """(extent, destination stride) pairs of the loops dense in the source."""
    column_depth: int
    columns: int
    band_columns: int
    prefetch: int


class Buffered(NamedTuple):
    """The fields up to `band_columns` are those of `Tiles`."""

    levels: int
    depth: int
    src_start: int
    dst_start: int
    row_loops: int
    row_depth: int
    rows: int
    strip_rows: int
    column_loops: int
    column_depth: int
    columns: int
    band_columns: int
    step_columns: int
    rows_ahead: int
    pitch: int
    """Of a column in scratch."""
    whole_lines: int
    """Whether every column starts at the same place in a line."""


class Staged(NamedTuple):
    levels: int
    depth: int
    runs: int
    run_count: int
    run_items: int
    fill: int
    """The job that copies a box of the source to scratch, or 0 to read it in place."""
    spread: int
    """The job that lays out a pair of coefficients for each item of a box, or 0."""
    spread_at: int
    scatter: int
    """The job that copies a converted box from scratch, or 0 to write it in place."""
    scatter_at: int
    lookahead: int
    stream: int


class Unaligned(NamedTuple):
    src_loops: int
    coef_loops: int
    src_depth: int
    dst_loops: int
    dst_depth: int
    items: int
    piece_items: int
    src_item: int
    dst_item: int
    pair_bytes: int
    convert: int
    """The job that converts one dense piece, or 0."""


class Woven(NamedTuple):
    strands: int
    strand_count: int
    depth: int
    box_bytes: int
    lookaheads: int
    """The address of a `Lookahead` for each of the first strands."""
    lookahead_count: int
    stream: int


class Strand(NamedTuple):
    """One move's part of a box. From `source` on, it is laid out as a `Task`."""

    job: int
    levels: int
    source: int
    src_offset: int
    dst_offset: int
    indices: int
    index_offset: int
    coefs: int
    coef_offset: int


class JobHead(NamedTuple):
    """What precedes a family's record."""

    kernel: int
    units: int


class Task(NamedTuple):
    """A job on the buffers of one move. A stage's tasks number their chunks consecutively."""

    job: int
    first_chunk: int
    chunk_units: int
    source: int
    src_offset: int
    dst_offset: int
    indices: int
    index_offset: int
    coefs: int
    coef_offset: int


class Call(NamedTuple):
    """One native call: a range of a stage's chunks. The buffers' addresses follow it."""

    tasks: int
    task_count: int
    first_chunk: int
    stop_chunk: int
    threads: int
    board: int
    scratch: int


class Board(NamedTuple):
    """The head of the pool's shared memory. Seat `i` follows, at `(i + 1) * SEAT_BYTES`."""

    taken: int
    call: int
    acquire: int
    release: int


class Seat(NamedTuple):
    """One thread's part of the board. Seat 0 is the caller's."""

    state: int
    lock: int
    next_chunk: int
    stop_chunk: int


SEAT_BYTES = 128
"""Two cache lines, since processors fetch lines in pairs."""
