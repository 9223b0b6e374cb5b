"""`jt.repeat_interleave`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arange, same, with_axis


@given(st.data())
def test_repeat_interleave(device, data):
    x, dim = with_axis(data, budget=60)
    each = st.lists(st.integers(0, 3), min_size=x.shape[dim], max_size=x.shape[dim])
    counts = data.draw(st.integers(0, 3) | each)
    expected = np.repeat(x, np.array(counts, int), dim)
    same(device.fetch(jt.repeat_interleave(device.put(x), counts, dim)), expected)


def test_long_runs_take_no_table(device):
    x, counts = arange(2, 3, dtype="u1"), np.array([3000, 0, 1500], ">u2")
    same(device.fetch(jt.repeat_interleave(device.put(x), counts, 1)), x.repeat(counts, 1))
    plan = jt.plan(jt.repeat_interleave, x, [2**40, 0, 5], 1)
    assert plan.output.shape == (2, 2**40 + 5)


X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.repeat_interleave(X, [1, 2], 1), ValueError, "or 3 for axis 1"),
        (lambda: jt.repeat_interleave(X, [1, -2], 0), ValueError, "not -2"),
        (lambda: jt.repeat_interleave(X, [1.0, 2.0], 0), TypeError, "integers"),
        (lambda: jt.repeat_interleave(X, [2**62, 2**62], 0), ValueError, "too big"),
        (lambda: jt.repeat_interleave(X, [1] * 6, None), ValueError, "needs a dim"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
