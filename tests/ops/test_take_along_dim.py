"""`jt.take_along_dim`."""

import pytest

import jittensor as jt
from tests.api.support import arange

X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.take_along_dim(X, [0], 0), ValueError, "its rank"),
        (lambda: jt.take_along_dim(X, [[0, 0]], 0), ValueError, "equal or 1"),
        (lambda: jt.take_along_dim(X, [[0.0]], 0), TypeError, "must be integers"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
