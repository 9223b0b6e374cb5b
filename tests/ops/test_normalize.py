"""`jt.normalize`."""

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import BFLOAT16, noise, same

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@pytest.mark.parametrize("swap_rb", [False, True])
@pytest.mark.parametrize(
    ("source", "layout"),
    [
        ("HWC", "NCHW"),
        ("NHWC", "NHWC"),
        ("NHWC", "NCHW8c"),
        ("NTHWC", "NCTHW2c"),
        ("NCHW2c", "NHWC"),
        ("CDHW4c", "DHWC"),
    ],
)
def test_normalize_follows_its_formula(device, source, layout, swap_rb):
    letters = "".join(filter(str.isupper, source)).replace("C", "") + "C"
    pixels = noise([3 if letter == "C" else 2 + n for n, letter in enumerate(letters)], "u1")
    expected = (pixels[..., :: -1 if swap_rb else 1] / 255 - MEAN) / STD
    x = device.put(jt.to_layout(pixels, source, source=letters))
    result = jt.normalize(
        x, layout, source=source, sizes={"C": 3}, mean=MEAN, std=STD, swap_rb=swap_rb
    )
    assert result.dtype == "float32"
    expected = jt.to_layout(expected, layout, source=letters)
    np.testing.assert_allclose(device.fetch(result), expected, atol=1e-6)
    assert (device.fetch(result)[expected == 0] == 0).all()


def test_equal_images_in_a_batch_normalize_equally(device):
    batch = device.tensor(np.stack([noise((4, 5, 3), "u1")] * 2), layout="NHWC")
    result = jt.normalize(batch, "NCHW", std=STD, swap_rb=True)
    assert result.layout == "NCHW"
    same(*device.fetch(result))


def test_swap_rb_leaves_alpha_in_place(device):
    pixel = device.put(np.uint8([[1, 2, 3, 4]]))
    result = jt.normalize(
        pixel, "CW", source="WC", value_range=(0, 1), mean=[0, 0, 0, 1], swap_rb=True
    )
    assert device.fetch(result).ravel().tolist() == [3, 2, 1, 3]


def test_normalize_takes_a_range_a_dtype_and_a_slice_of_a_batch(device):
    scan = device.put(np.int16([[-1024, 0, 3072]]))
    batch = device.put(np.zeros((2, 1, 1, 3), "f2"))
    jt.normalize(scan, "CHW", source="HW", value_range=(-1024, 3072), mean=[0.5], out=batch[1])
    assert device.fetch(batch).ravel().tolist() == [0, 0, 0, -0.5, -0.25, 0.5]
    assert (
        jt.normalize(scan, "HW", source="HW", value_range=(0, 1), dtype="bfloat16").dtype
        == BFLOAT16
    )
