"""`jt.unfold`."""

import pytest

import jittensor as jt
from tests.api.support import arange

X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.unfold(X, 1, 4, 1), ValueError, "from 0 to 3"),
        (lambda: jt.unfold(X, 1, 2, 0), ValueError, "1 or more"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
