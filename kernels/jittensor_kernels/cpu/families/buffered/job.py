"""The buffered family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.families.tiles.job import StripsJob, largest_tiles
from jittensor_kernels.cpu.host import CACHE_WAYS, Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import SCHEDULER, Job


class BufferedJob(StripsJob):
    step_columns: int
    rows_ahead: int
    pitch: int
    """From one column to the next in scratch."""


def variants(host: Host) -> dict[int, Kernel]:
    """The variant of an item's size has its usual tile in line, and 0 calls any tile."""
    kernels = {
        0: Kernel("cpu.families.buffered.kernel", (None,)),
        SCHEDULER: Kernel("cpu.families.buffered.schedule"),
    }
    for tile in largest_tiles(host):
        rows = min(tile.rows, max(CACHE_WAYS, tile.columns))
        kernels[tile.item] = Kernel("cpu.families.buffered.kernel", (tile._replace(rows=rows),))
    return kernels


def explain(address: int) -> tuple[str, dict[str, Job]]:
    job = BufferedJob(address)
    block = f"{job.strip_rows} x {job.band_columns}"
    return f"{job.found.rows} x {job.found.columns} items in blocks of {block}", {}
