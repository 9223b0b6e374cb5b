import pytest

from jittensor_kernels.cpu import threads
from jittensor_kernels.cpu.schedule import rules


@pytest.fixture(params=[1, 3], ids=["alone", "threaded"])
def thread_count(request, monkeypatch):
    """Run every move on this many threads, in the smallest chunks, however small it is."""
    monkeypatch.setattr(threads, "_count", request.param)
    if request.param > 1:
        monkeypatch.setattr(rules, "useful_threads", lambda nbytes: request.param)
        monkeypatch.setattr(rules, "chunk_units", lambda *_: 1)
    return request.param
