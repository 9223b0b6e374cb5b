"""`jt.stack`."""

from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import (
    arrays,
    check_call,
    put_all,
    shapes,
)


@given(data=st.data())
def test_stack_matches_numpy(device, data):
    first = data.draw(arrays(data.draw(shapes(budget=100))))
    parts = [first, *data.draw(st.lists(arrays(first.shape, first.dtype), max_size=3))]
    dim = data.draw(st.integers(-first.ndim - 1, first.ndim))
    check_call(device, data, partial(jt.stack, put_all(device, parts), dim), np.stack(parts, dim))
