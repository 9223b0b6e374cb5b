"""`jt.pad`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import (
    EVERY_DTYPE,
    RECORD,
    arange,
    arrays,
    check_call,
    noise,
    same,
    shapes,
)


@given(data=st.data(), mode=st.sampled_from(["constant", "edge", "reflect", "wrap"]))
def test_pad_matches_numpy(device, data, mode):
    shape = data.draw(shapes(min_rank=1, max_rank=3, min_side=mode != "constant", budget=60))
    array = data.draw(arrays(shape, data.draw(st.sampled_from(["u1", "u2", "u4", "u8"]))))
    width = st.sampled_from([0, 0, 1, 2, 3, 7, 12])
    widths = [data.draw(st.tuples(width, width)) for _ in shape]
    call = partial(jt.pad, device.put(array), widths, mode=mode)
    check_call(device, data, call, np.pad(array, widths, mode))


@pytest.mark.parametrize(
    "widths", [2, (1,), (1, 2), [(1, 2)], [[1], [2]], np.array([[0, 1], [2, 3]])]
)
def test_pad_reads_widths_as_numpy_does(widths):
    same(jt.pad(arange(2, 3), widths, value=-4), np.pad(arange(2, 3), widths, constant_values=-4))


def test_pad_takes_widths_by_axis():
    padded = jt.pad(jt.Tensor(arange(2, 3), layout="HW"), {"W": (1, 2), 0: 1})
    same(padded, np.pad(arange(2, 3), [(1, 1), (1, 2)]))
    same(jt.pad(np.array(3), 2), np.array(3))


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_pad_fills_any_dtype(device, dtype):
    array = noise((3,), dtype)
    result = device.fetch(jt.pad(device.put(array), 1, value=array[:1]))
    same(result, array[[0, 0, 1, 2, 0]])
    zero = np.array("0", dtype) if dtype.kind in "SU" else np.zeros((), dtype)
    same(device.fetch(jt.pad(device.put(array), 1))[0, ...], zero)


def test_a_record_is_a_pad_value():
    same(
        jt.pad(np.zeros(0, RECORD), 1, value=np.array((1, 2, "a"), RECORD)),
        np.array([(1, 2, "a")] * 2, RECORD),
    )


@pytest.mark.parametrize("value", [[10, 20, 30], [[1], [2], [3], [4]], 7.5])
def test_a_pad_value_broadcasts_and_is_not_scaled(device, value):
    image = arange(2, 2, 3, dtype="u1")
    expected = np.broadcast_to(np.float32(value), (5, 4, 3)).copy()
    expected[1:3, 2:] = image * 0.5 + 1
    widths = (1, 2), (2, 0), (0, 0)
    result = jt.pad(device.put(image), widths, value=value, dtype="f4", scale=0.5, bias=1)
    same(device.fetch(result), expected)


def test_a_float_pad_value_saturates():
    result = jt.pad(np.zeros(0, "i1"), (2, 3), value=[0.5, -1e9, 1e30, 2.9, -2.9])
    assert result.tolist() == [0, -128, 127, 2, -2]


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_a_border_is_scaled_as_the_items_that_it_repeats(device, mode):
    array, scale = arange(3, 4), np.float32([1, 2, 3, 4])
    result = jt.pad(device.put(array), 5, mode=mode, dtype="f4", scale=scale, scale_dim=1)
    same(device.fetch(result), np.pad(array.astype("f4") * scale, 5, mode))


def test_wide_borders_take_few_moves():
    plan = jt.plan(jt.pad, jt.Spec((3,) * 6, "u1"), 40, mode="reflect")
    assert plan.explain().count("kernel") < 60


X = arange(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jt.pad(X, (-2, -1)), ValueError, "crop more"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
