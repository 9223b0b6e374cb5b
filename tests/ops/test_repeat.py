"""`jt.repeat`."""

import einops
import pytest

import jittensor as jt
from tests.api.support import arange, same


@pytest.mark.parametrize(
    ("pattern", "lengths"),
    [
        ("h w c -> (h 2) (w 2) c", {}),
        ("h w c -> n c (w m) h 1", {"n": 2, "m": 3}),
        ("(h p) ... -> (p n) ... h", {"p": 2, "n": 3}),
        ("h w c -> h w c scale", {"scale": 2}),
        ("h w c -> (n h) w c", {"n": 0}),
        ("h w c -> c h w", {}),
    ],
)
def test_repeat_is_that_of_einops(device, pattern, lengths):
    x = arange(4, 3, 2)
    expected = einops.repeat(x, pattern, **lengths)
    same(device.fetch(jt.repeat(device.put(x), pattern, **lengths)), expected)
    same(device.fetch(jt.repeat(list(map(device.put, x)), pattern, **lengths)), expected)


X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.repeat(X, "h w -> h w n"), ValueError, "lengths of the new axes"),
        (lambda: jt.repeat(X, "h w -> h n", n=2), ValueError, "both sides"),
        (lambda: jt.repeat(X, "h w -> h w n", n=-1), ValueError, "0 or more"),
        (lambda: jt.repeat(X, "2 w -> w"), ValueError, "on the left"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
