"""dtype=, scale= and bias=."""

import itertools

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import BFLOAT16, NUMBERS, arange, noise, same


@pytest.mark.parametrize(
    ("src", "dst"), list(itertools.pairwise([*NUMBERS, *NUMBERS[::3]])), ids=str
)
def test_conversions_equal_astype(device, src, dst):
    array = arange(5, 23).astype(src)
    same(device.fetch(jt.permute(device.put(array), (1, 0), dtype=dst)), array.T.astype(dst))
    same(device.fetch(device.tensor(array).astype(dst)), array.astype(dst))


def test_floats_saturate_to_integers(device):
    x = device.put(np.float32([np.nan, -np.inf, np.inf, -1.9, 1.9, 300]))
    assert device.fetch(jt.copy(x, dtype="int8")).tolist() == [0, -128, 127, -1, 1, 127]


def test_scaled_integers_round_half_to_even_after_the_bias(device):
    x = device.put(np.float32([0, 1, 2, 3, 600, -9]))
    result = jt.copy(x, dtype="uint8", scale=0.5, bias=1)
    assert device.fetch(result).tolist() == [1, 2, 2, 2, 255, 0]


def test_wide_integers_are_scaled_in_float64(device):
    result = jt.copy(device.put(np.int32([2**30 + 1])), dtype="int32", bias=2)
    assert device.fetch(result).tolist() == [2**30 + 3]


def test_a_scale_alone_keeps_the_sign_of_zero(device):
    same(device.fetch(jt.copy(device.put(np.float32([-0.0, 0])), scale=2)), np.float32([-0.0, 0]))


def test_bfloat16_rounds_to_nearest_and_keeps_nan(device):
    x = device.put(np.uint32([0x3E89CCD5, 0x7F800001]).view("f4"))
    result = device.fetch(jt.copy(x, dtype="bfloat16"))
    assert result.view("u2")[0] == 0x3E8A
    assert np.isnan(result.astype("f4")[1])


def test_big_endian_data_moves_as_it_is_and_converts_by_value(device):
    x = device.put(np.array([1, 2, 3], ">i4"))
    same(device.fetch(jt.flip(x, 0)), np.array([3, 2, 1], ">i4"))
    for dtype in "<i4", "<f4", ">f8":
        same(device.fetch(jt.copy(x, dtype=dtype)), np.array([1, 2, 3], dtype))


@pytest.mark.parametrize(
    "dtype", ["i2", "u8", "f2", "f4", "c8", "c16", "g", "G", BFLOAT16], ids=str
)
def test_byte_order_changes_for_every_number(device, dtype):
    array = noise((4, 3), dtype)
    swapped = array.dtype.newbyteorder()
    parts = 2 if array.dtype.kind == "c" else 1
    expected = array.view("u1").reshape(4, 3, parts, -1)[..., ::-1].reshape(4, -1).view(swapped)
    x = device.put(array)
    same(device.fetch(jt.permute(x, (1, 0), dtype=swapped)), expected.T)
    out = device.put(np.zeros((4, 3), swapped).T)
    same(device.fetch(jt.reshape(x, (3, 4), out=out)), expected.reshape(3, 4))
    same(device.fetch(jt.index_select(x, 1, [2, 0], dtype=swapped)), expected[:, [2, 0]])


CALLS = {
    "copy": lambda x, **options: jt.copy(x, **options),
    "select": lambda x, **options: jt.select(x, 1, 2, **options),
    "reshape": lambda x, **options: jt.reshape(x, (6, 4), **options),
    "permute": lambda x, **options: jt.permute(x, (2, 0, 1), **options),
    "flip": lambda x, **options: jt.flip(x, (1, 2), **options),
    "to_layout": lambda x, **options: jt.to_layout(x, "NCHW2c", source="HCW", **options),
    "rearrange": lambda x, **options: jt.rearrange(x, "a b (c d) -> (d b) (c a)", d=2, **options),
    "rearrange list": lambda x, **options: jt.rearrange(list(x), "a b c -> c (b a)", **options),
    "index_select": lambda x, **options: jt.index_select(x, 1, [[2, 0], [1, -1]], **options),
    "concat": lambda x, **options: jt.concat([x, x[:, ::-1]], 1, **options),
    "stack": lambda x, **options: jt.stack([x, x], 1, **options),
    "pad": lambda x, **options: jt.pad(x, 1, value=9, **options),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("scale_dim", [0, 1, -1])
def test_every_function_scales_along_an_axis_of_its_input(device, name, scale_dim):
    array = np.ones((4, 3, 2), "u1").T if name == "concat" else arange(4, 3, 2, dtype="u1").T
    along = [-1 if axis == scale_dim % 3 else 1 for axis in range(3)]
    for first in 2, 5:
        scale = np.arange(first, first + array.shape[scale_dim], dtype="f4")
        scaled = array * scale.reshape(along) - scale.reshape(along) ** 2
        expected = np.hstack([scaled] * 2) if name == "concat" else CALLS[name](scaled)
        options = {"dtype": "f4", "scale": scale, "bias": list(-(scale**2)), "scale_dim": scale_dim}
        same(device.fetch(CALLS[name](device.put(array), **options)), expected)


def test_coefficients_follow_a_reshape_whose_factors_do_not_align(device):
    array, out = arange(3, 2, dtype="f4").T, device.put(np.zeros((2, 3), "f4").T)
    jt.reshape(device.put(array), (3, 2), out=out, scale=[1, 10, 100], scale_dim=1)
    same(device.fetch(out), (array * np.float32([1, 10, 100])).reshape(3, 2))


def test_coefficients_may_run_along_a_whole_concatenation(device):
    parts = [device.put(np.ones(n, "f4")) for n in (1, 2)]
    assert device.fetch(jt.concat(parts, scale=[1, 2, 3], scale_dim=0)).tolist() == [1, 2, 3]


def test_a_blocked_letter_takes_its_true_size(device):
    scale = np.arange(1, 6, dtype="f4")
    blocked = device.tensor(np.ones((2, 5), "f4"), layout="NC").to_layout("NC4c")
    plain = jt.to_layout(blocked, "CN", scale=scale, scale_dim="C")
    same(device.fetch(plain), np.stack([scale, scale], 1))
    copied = jt.copy(blocked, scale=scale, bias=1, scale_dim="C")
    assert device.fetch(copied)[1].tolist() == [[2, 3, 4, 5], [6, 0, 0, 0]]
    with pytest.raises(ValueError, match="5 values"):
        jt.copy(blocked, scale=np.ones(8), scale_dim="C")


def test_a_vector_of_scales_is_never_matched_to_an_axis_by_guessing():
    with pytest.raises(ValueError, match="scale_dim"):
        jt.permute(np.zeros((16, 3, 3, 16), "f4"), (0, 3, 1, 2), scale=np.ones(16))
