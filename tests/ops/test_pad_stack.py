"""`jt.pad_stack`."""

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same


def test_an_empty_list_takes_the_dtype_of_the_other_inputs():
    batch = jt.pad_stack([[], [1, 2], []], value=-1)
    assert (batch.tolist(), batch.dtype.kind) == ([[-1, -1], [1, 2], [-1, -1]], "i")


X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.pad_stack([X, X[0]]), ValueError, "input 1 .* another rank"),
        (lambda: jt.pad_stack([X[:1], X], shape=(1, 3)), ValueError, r"input 1 .* \(1, 3\)"),
        (lambda: jt.pad_stack([X], shape=3), ValueError, "rank"),
        (lambda: jt.pad_stack([X], shape=(4, 6), multiple_of=4), ValueError, "not a multiple"),
        (lambda: jt.pad_stack([X], multiple_of=0), ValueError, "from 1"),
        (lambda: jt.pad_stack([X], multiple_of=2**62), ValueError, "too big"),
        (lambda: jt.pad_stack([X], side="top"), ValueError, "right, center, left"),
        (lambda: jt.pad_stack([X], value=[1, 2]), ValueError, "does not broadcast"),
        (lambda: jt.pad_stack([X, X.astype("f4")]), TypeError, "mix"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("odd", [5, -(2**63), 2**63, True, 0.5, np.int8(3)])
def test_lists_have_the_dtype_that_numpy_gives_them(odd):
    rows = [[odd, 7], [odd, 1, 2]]
    dtype = np.uint64 if odd == 2**63 else np.array(rows[0]).dtype
    same(jt.pad_stack(rows), np.array([[odd, 7, 0], [odd, 1, 2]], dtype))
