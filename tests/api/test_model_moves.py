"""What holds for several operations: random calls, bad indices, and axes named by letters."""

import pickle
import random

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same
from tests.safety.calls import random_call, random_values

NAMES = ["pad", "pad_stack", "roll", "tile", "repeat", "repeat_interleave", "unfold"]
NAMES += ["take_along_dim"]


@pytest.mark.parametrize("name", NAMES)
def test_random_calls_and_their_plans(device, name):
    for seed in range(60 if device.full_size else 8):
        rng = random.Random(f"{name} {seed}")
        call = random_call(rng, name, 400)
        values = [random_values(rng, call, shape) for shape in call.shapes]
        inputs, expected = list(map(device.put, values)), call.expected(values)
        same(device.fetch(call(inputs)), expected)
        plan = pickle.loads(pickle.dumps(call.plan(inputs)))
        same(device.fetch(plan(call.operand(inputs))), expected)


def test_an_index_out_of_range_writes_nothing(device):
    x, out = device.put(arange(3, 2)), device.put(arange(3, 2))
    with pytest.raises(IndexError, match="index 3 is out of range for axis 0 of size 3"):
        jt.index_copy(x, 0, [0, 3], 9)
    with pytest.raises(IndexError, match="index -3 is out of range for axis 1 of size 2"):
        jt.take_along_dim(x, [[1, 0], [1, 0], [0, -3]], 1, out=out)
    same(device.fetch(x), arange(3, 2))
    same(device.fetch(out), arange(3, 2))


def test_letters_name_axes_and_follow_them():
    x = jt.Tensor(arange(2, 3, 4), layout="HWC")
    for result in (
        jt.roll(x, (1, 1), ("H", "W")),
        jt.tile(x, 2),
        jt.repeat_interleave(x, 2, "W"),
        jt.take_along_dim(x, np.zeros((2, 3, 1), int), "C"),
        jt.pad(x, {"W": (-1, 0)}),
        jt.index_copy(x, "C", [0], -1),
    ):
        assert result.layout == x.layout
    assert jt.unfold(x, "W", 2, 1).shape == (2, 2, 4, 2)
    blocked = jt.to_layout(x, "CHW3c")
    assert jt.roll(blocked, 1, 0).layout is jt.pad(blocked, {0: (-1, 0)}).layout is None
