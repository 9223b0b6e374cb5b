import pytest

from jittensor_kernels.cpu import runtime


@pytest.fixture(params=[1, 3], ids=["alone", "threaded"])
def thread_count(request):
    """Run every move on this many threads, and if several in the smallest chunks."""
    chunk_bytes = 1 if request.param > 1 else runtime.CHUNK_BYTES
    with runtime.overridden(forced_threads=request.param, chunk_bytes=chunk_bytes):
        yield request.param
