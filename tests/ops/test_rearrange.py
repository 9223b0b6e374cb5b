"""`jt.rearrange`."""

from functools import partial

import einops
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import (
    arange,
    arrays,
    check_call,
    put_all,
    same,
    shapes,
)

PATTERNS = [
    ("b c (h p) (w q) -> b (h w) (p q c)", (2, 3, 4, 6), {"p": 2, "q": 3}),
    ("b (c r s) h w -> b c (h r) (w s)", (2, 8, 3, 2), {"r": 2, "s": 2}),
    ("b t (three heads d) -> three b heads t d", (2, 3, 12), {"three": 3, "heads": 2}),
    ("(a b) h w -> (h a) (w b)", (6, 2, 5), {"a": 2}),
    ("(a b) h -> a (b h)", (6, 5), {"a": 2}),
    ("b h w -> (b h) w", (3, 2, 5), {}),
    ("b ... c -> c (b ...)", (2, 3, 4, 5), {}),
    ("1 h w -> w () h 1", (1, 3, 4), {}),
    ("b (h w) 1 1 1 -> (b h) w", (2, 6, 1, 1, 1), {"h": 3}),
    ("a b -> a b", (2, 3), {}),
    ("a (b c) -> c a b", (2, 0), {"b": 3}),
]


@pytest.mark.parametrize(("pattern", "shape", "lengths"), PATTERNS)
def test_rearrange_matches_einops(device, pattern, shape, lengths):
    array = arange(*shape[::-1]).T
    expected = einops.rearrange(array, pattern, **lengths)
    for x in device.put(array), put_all(device, array):
        same(device.fetch(jt.rearrange(x, pattern, **lengths)), expected)
        out = device.put(np.zeros(expected.shape[::-1], "i4").T)
        same(device.fetch(jt.rearrange(x, pattern, out=out, **lengths)), expected)


@given(data=st.data())
def test_random_patterns_match_einops(device, data):
    lengths = dict(zip("abcde", data.draw(shapes(min_rank=1, min_side=1)), strict=False))

    def side():
        groups = [[]]
        for name in data.draw(st.permutations(list(lengths))):
            groups[-1].append(name)
            groups += [[]] * data.draw(st.integers(0, 1))
        return groups, " ".join(f"({' '.join(group)})" for group in groups)

    (groups, left), (_, right) = side(), side()
    shape = tuple(int(np.prod([lengths[name] for name in group])) for group in groups)
    array, pattern = data.draw(arrays(shape)), f"{left} -> {right}"
    x = put_all(device, [array[n, ...] for n in range(len(array))])
    x = x if data.draw(st.booleans()) else device.put(array)
    expected = einops.rearrange(array, pattern, **lengths)
    check_call(device, data, partial(jt.rearrange, x, pattern, **lengths), expected)


@pytest.mark.parametrize("name", ["scale", "out", "dtype", "bias", "x", "pattern", "tensor"])
def test_a_keyword_that_names_an_axis_is_its_length(name):
    pattern, expected = f"(h {name}) -> {name} h", arange(3, 2).T
    same(jt.rearrange(arange(6), pattern, **{name: 2}), expected)
    same(jt.plan(jt.rearrange, arange(6), pattern, **{name: 2})(arange(6)), expected)


def test_rearrange_takes_nested_lists():
    same(jt.rearrange([[1, 2], [3, 4.5]], "a b -> b a"), np.array([[1, 3], [2, 4.5]]))
