"""`jt.tile`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arange, check_call, with_axis


@given(st.data())
def test_tile(device, data):
    x, _ = with_axis(data, budget=60)
    reps = data.draw(st.lists(st.integers(0, 3), max_size=3))
    check_call(device, data, lambda out: jt.tile(device.put(x), reps, out=out), np.tile(x, reps))


X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.tile(X, -1), ValueError, "0 or more"),
        (lambda: jt.tile(X, 2**70), ValueError, "too big"),
        (lambda: jt.tile(X, (1,) * 64 + (2,)), ValueError, "64"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
