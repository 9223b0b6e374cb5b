"""Finds the rows and columns of a transposition, and the tile that suits them."""

import math
from typing import NamedTuple

from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.loader import Kernel
from jittensor_kernels.cpu.records import MAX_COLUMNS, MAX_ROWS, Level, Tiles
from jittensor_kernels.cpu.schedule.boxes import box_count, level
from jittensor_kernels.cpu.schedule.job import Job, Traffic, stores
from jittensor_kernels.cpu.variants import Tile
from jittensor_kernels.move import Loop, Move, positions

TILE_ITEMS = (1, 2, 3, 4, 5, 6, 7, 8, 16)

STRIP_BYTES = 128
STRIP_ROWS = 32
"""A strip has at least these. Memory takes streamed lines faster in pairs than singly."""
LONG_COLUMN_TILES = 8
"""In cache, a shorter column costs more to align at its seam than aligning saves."""
BAND_BYTES = 1024
"""Of each row, at least. Far-apart rows each cost a page walk and a new stream of reads."""
UNIT_BYTES = 16 << 10
"""The next unit is prefetched while this one is moved, so both should fit the nearest cache."""
FOLLOWING_UNIT_BYTES = 8 << 10
FOLLOWING_BAND_BYTES = 256
"""Units that follow the rows go on with the same streams of reads, so they can be smaller."""


class Transposition(NamedTuple):
    """The loops dense in the destination, those dense in the source, and the rest."""

    move: Move
    down: list[Loop]
    across: list[Loop]
    outer: list[Loop]
    tile: Tile

    @property
    def rows(self) -> int:
        return positions(self.down)

    @property
    def columns(self) -> int:
        return positions(self.across)

    @property
    def outer_levels(self) -> list[Level]:
        return [level(loop) for loop in sorted(self.outer, key=lambda loop: abs(loop.src))]

    @property
    def whole_lines(self) -> bool:
        item = self.tile.item
        pitches = [self.rows * item, *(loop.dst for loop in self.across + self.outer)]
        return self.tile.rows * item == LINE and not any(pitch % LINE for pitch in pitches)

    @property
    def cycles(self) -> float:
        """A rough time per item, from the loads, shuffles and stores of a tile and of a unit."""
        tile, rows, columns = self.tile, self.rows, self.columns
        registers = tile.rows * tile.columns * tile.slot // tile.register
        writes = tile.columns * (1 if tile.rows * tile.slot == LINE else 2)
        each = 10 + tile.rows + writes + registers * math.log2(tile.register // tile.slot) / 2
        return (150 + each * -(-rows // tile.rows) * -(-columns // tile.columns)) / (rows * columns)

    def job(self, traffic: Traffic) -> Job:
        return _tiles_job(self, traffic)

    def geometry(self, job: Job, levels: list[Level]) -> dict[str, int]:
        """Return the fields of a record that say where the units, rows and columns are."""
        backwards = [loop for loop in self.across if loop.src < 0]
        column_loops = [(x.extent, x.dst if x.src > 0 else -x.dst) for x in self.across]
        return {
            "levels": job.table(levels),
            "depth": len(levels),
            "src_start": sum((loop.extent - 1) * loop.src for loop in backwards),
            "dst_start": sum((loop.extent - 1) * loop.dst for loop in backwards),
            "row_loops": job.table([(loop.extent, loop.src) for loop in self.down]),
            "row_depth": len(self.down),
            "rows": self.rows,
            "column_loops": job.table(column_loops),
            "column_depth": len(column_loops),
            "columns": self.columns,
        }


def find_transposition(move: Move, host: Host) -> Transposition | None:
    item = move.itemsize
    if item not in TILE_ITEMS or move.gather:
        return None
    outer = list(move.loops)
    down: list[Loop] = []
    across: list[Loop] = []
    while True:
        rows, columns = positions(down), positions(across)
        below = [loop for loop in outer if loop.dst == rows * item]
        beside = [loop for loop in outer if abs(loop.src) == columns * item]
        if not below and not beside:
            break
        # The shorter side grows first, since both may want the same loop.
        side, loop = (
            (down, below[0]) if below and (rows <= columns or not beside) else (across, beside[0])
        )
        side.append(loop)
        outer.remove(loop)
    tile = _choose_tile(item, positions(down), positions(across), host)
    return Transposition(move, down, across, outer, tile) if tile and down and across else None


def _tiles_job(found: Transposition, traffic: Traffic) -> Job:
    tile, item, rows, columns = found.tile, found.tile.item, found.rows, found.columns
    stream = traffic is Traffic.STREAMED and found.whole_lines
    # Streamed columns need no locality, so small units can follow a strip's rows to their end. Each
    # unit then lists its columns anew, which is too slow if their loops are short.
    follows_rows = stream and found.across[0].extent >= tile.columns
    unit_bytes = FOLLOWING_UNIT_BYTES if follows_rows else UNIT_BYTES
    band_bytes = FOLLOWING_BAND_BYTES if follows_rows else BAND_BYTES
    area = unit_bytes // tile.slot
    strip = max(STRIP_BYTES // tile.slot, STRIP_ROWS, area // columns)
    strip = _block(rows, min(strip, MAX_ROWS // 2), tile.rows)
    band = max(band_bytes // tile.slot, area // strip)
    band = _block(columns, min(band, MAX_COLUMNS // 2), tile.columns)
    # A unit's first row and column come back in the places of the coefficient and index offsets.
    strips = Level(-(-rows // strip), strip, rows - tile.rows, 0, item, 1, 0)
    bands = Level(-(-columns // band), band, columns - tile.columns, item, 0, 0, 1)
    levels = [bands, strips] if follows_rows else [strips, bands]
    levels += found.outer_levels
    lined = stream or (found.whole_lines and rows >= LONG_COLUMN_TILES * tile.rows)
    job = Job(found.move)
    record = Tiles(
        **found.geometry(job, levels),
        strip_rows=strip,
        band_columns=band,
        prefetch=traffic is not Traffic.NEAR,
    )
    words = f"{rows} x {columns} items in tiles of {tile.rows} x {tile.columns}{stores(stream)}"
    return job.finish(Kernel("tiles", (tile, lined, stream)), box_count(levels), record, words)


def _choose_tile(item: int, rows: int, columns: int, host: Host) -> Tile | None:
    """A tile writes up to a line of each column, and reads a register or one lane of each row."""
    slot = 1 << (item - 1).bit_length()
    if min(rows, columns) * slot < LANE:
        return None
    height = min(LINE // slot, 1 << rows.bit_length() - 1)
    widest = host.vector_bytes if item == slot else host.shuffle_bytes(1)

    def fits(register: int) -> bool:
        """The last tile steps back over the one before, which can waste much of a short side."""
        wide = register // slot
        return columns >= wide and 4 * (-columns % wide) <= columns

    if height * item == LANE and fits(widest):
        return Tile(item, height, widest // slot, widest)
    register = min(height * slot, widest)
    return Tile(item, height, (register if fits(register) else LANE) // slot, register)


def _block(extent: int, wanted: int, multiple: int) -> int:
    """Cut `extent` into nearly equal blocks of whole tiles, each under twice `wanted`."""
    count = max(1, extent // wanted)
    return -(-extent // (count * multiple)) * multiple
