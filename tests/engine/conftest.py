import pytest

from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.host import host
from jittensor_kernels.cpu.tuning import tuning_for


@pytest.fixture(params=[1, 3], ids=["alone", "threaded"])
def thread_count(request):
    """Run every move on this many threads.

    Several also get the smallest chunks, and the tuning that this processor would never choose.
    """
    changes = {}
    if request.param > 1:
        changes = tuning_for(host()._replace(is_amd=not host().is_amd)) | {"chunk_bytes": 1}
    with runtime.overridden(forced_threads=request.param, **changes):
        yield request.param
