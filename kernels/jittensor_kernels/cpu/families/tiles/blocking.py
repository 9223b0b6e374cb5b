"""What the two families that transpose by tiles share: a job of strips and bands."""

from jittensor_kernels.cpu.engine.boxes import new_boxes, set_levels
from jittensor_kernels.cpu.engine.walk import divide, divide_up
from jittensor_kernels.cpu.engine.workspace import kernel_of
from jittensor_kernels.cpu.families.tiles.job import (
    PER_HEIGHT,
    PER_ITEM,
    PER_WIDTH,
    Stores,
    StripsJob,
    Transposition,
)
from jittensor_kernels.cpu.host import LANE, LINE
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.records import Family, Workspace


@njit_inline
def walker(work: Workspace, found: Transposition) -> int:
    """Return the variant that walks the units."""
    is_high = found.tile_rows * found.item == LINE
    return (
        found.item if is_high and found.tile_columns * found.item == work.state.vector_bytes else 0
    )


@njit_inline
def tile_code(work: Workspace, found: Transposition, stores: Stores) -> int:
    height = divide(found.tile_rows * found.slot, LANE)
    width = divide(found.tile_columns * found.slot, LANE)
    first = found.item * PER_ITEM + (height - 1) * PER_HEIGHT + (width - 1) * PER_WIDTH
    return kernel_of(work, Family.TILES, first + stores)


@njit_inline
def set_strips(
    work: Workspace, job: StripsJob, found: Transposition, rows: int, columns: int
) -> None:
    """Make a unit of each block of `rows` and `columns`, at each position of the outer loops."""
    job.found, job.transpose = found, tile_code(work, found, Stores.PLAIN)
    job.strips, job.strip_rows = divide_up(found.rows, rows), rows
    job.bands, job.band_columns = divide_up(found.columns, columns), columns
    job.units = job.strips * job.bands
    if found.outer.depth:
        set_levels(work, job, new_boxes(work, found.outer))
