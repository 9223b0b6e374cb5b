"""The irregular reshape family's job, its kernels' variants, and its words for `explain`."""

from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel
from jittensor_kernels.cpu.records import SCHEDULER, Job
from jittensor_kernels.record import Words

PIECE_ITEMS = 1024


class IrregularReshapeJob(Job):
    src_loops: Words
    """(extent, stride) pairs, innermost first."""
    coef_loops: Words
    dst_loops: Words
    items: int
    piece_items: int
    convert: Job
    """Converts one dense piece. It is null for a plain copy."""


def variants(host: Host) -> dict[int, Kernel]:
    return {
        0: Kernel("cpu.families.irregular_reshape.kernel"),
        SCHEDULER: Kernel("cpu.families.irregular_reshape.schedule"),
    }


def explain(address: int) -> tuple[str, dict[str, Job]]:
    convert = IrregularReshapeJob(address).convert
    words = "item by item, since the two sides' factors do not align"
    return words, {"converted": convert} if convert.address else {}
