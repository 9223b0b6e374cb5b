"""`jt.roll`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arange, check_call, with_axis


@given(st.data())
def test_roll(device, data):
    x, dim = with_axis(data)
    dims = data.draw(st.sampled_from([None, dim, (0, dim), tuple(range(x.ndim))]))
    shift = data.draw(st.integers(-700, 700))
    expected = np.roll(x, shift, dims)
    check_call(device, data, lambda out: jt.roll(device.put(x), shift, dims, out=out), expected)


X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.roll(X, (1, 2, 3), (0, 1)), ValueError, "must be as many"),
        (lambda: jt.roll(X, 1.5, 0), TypeError, "must be an integer"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
