"""Which CUDA stream an array's work is queued on.

Each array has a home stream, and is safe to use there between calls: PyTorch's or CuPy's current
one for their memory, the one that an array interface names, and else the legacy default. A call
that runs on another stream waits for the home stream first, and makes it wait afterwards.
"""

from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand
from jittensor._devices import CPU, gpu_of, index_of
from jittensor_kernels.cuda.runtime import LEGACY_STREAM


def home_stream(owner: object, index: int) -> int:
    """Return the home stream of the memory that `owner` keeps alive on GPU `index`."""
    return kind_of(owner).stream(owner, index) or LEGACY_STREAM


def stream_of(operand: Operand) -> int:
    return home_stream(operand.owner, index_of(operand.form.device))


def make_ready(operand: Operand, stream: int = LEGACY_STREAM) -> None:
    """Make `stream` wait for the work that is queued on an array."""
    if operand.form.device != CPU and (home := stream_of(operand)) != stream:
        device = gpu_of(operand.form.device)
        device.order(home, stream)
        if stream != LEGACY_STREAM:
            # A consumer lets go of an array once its work is queued, not once that has ended.
            device.lend(operand.owner)
