import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cuda import backend, schedule
from tests.cuda import libraries
from tests.cuda.moves import tier


@pytest.fixture
def small_moves_in_boxes(monkeypatch):
    """Schedule moves that are small enough to interpret as large ones are."""
    monkeypatch.setattr(schedule, "SMALL_ITEMS", 1024)
    backend._shape_of.cache_clear()
    yield
    backend._shape_of.cache_clear()


@pytest.fixture(params=["Torch", "Cupy"])
def library(request, monkeypatch):
    if tier() == "hardware":
        library = getattr(libraries, request.param)()
    else:
        from tests.cuda.fake import libraries as fakes

        library = getattr(fakes, request.param)(request.getfixturevalue("fake_driver"), monkeypatch)
    # A compilation in the middle of a test would give the other stream time to finish.
    library.get(jt.permute(library.put(np.zeros((40, 50), "float32")), (1, 0)))
    yield library
    if tier() == "fake":
        library.driver.drain()
