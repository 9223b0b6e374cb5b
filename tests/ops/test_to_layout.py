"""`jt.to_layout`."""

import ctypes
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jittensor as jt
from tests.api.support import arange, arrays, check_call, noise, packed, same


@st.composite
def layouts(draw, letters):
    blocks = st.tuples(st.sampled_from([2, 3, 4, 6, 1]), st.sampled_from(letters.lower()))
    inner = "".join(f"{size}{name}" for size, name in draw(st.lists(blocks, max_size=3)))
    return "".join(draw(st.permutations(letters))) + inner


@given(data=st.data())
def test_any_layout_goes_to_any_other(device, data):
    letters = data.draw(st.sampled_from(["C", "OI", "OIH"]))
    shape = tuple(data.draw(st.integers(0, 60 // len(letters) ** 2 + 3)) for _ in letters)
    values = data.draw(arrays(shape))
    source = data.draw(layouts(letters + data.draw(st.sampled_from(["", "T"]))))
    target = data.draw(layouts(letters + data.draw(st.sampled_from(["", "N"]))))
    stored = packed(values, letters, source)
    stored[~packed(np.ones(shape, bool), letters, source)] = noise((), values.dtype)
    sizes = dict(zip(letters, shape, strict=True)) | ({"T": 1} if "T" in source else {})
    expected = packed(values, letters, target)
    call = partial(jt.to_layout, device.put(stored), target, source=source, sizes=sizes)
    check_call(device, data, call, expected)
    if source != target:
        tensor = device.tensor(stored, layout=source, sizes=sizes)
        same(device.fetch(tensor.to_layout(target)), expected)


@pytest.mark.parametrize("channels", [47, 96, 500])
def test_blocks_that_do_not_divide(device, channels):
    values = arange(2, channels)
    x = device.tensor(packed(values, "NC", "NC48c"), layout="NC48c", sizes={"C": channels})
    same(device.fetch(x.to_layout("CN32c")), packed(values, "NC", "CN32c"))


def test_hopeless_blocks_are_refused_quickly():
    spec = jt.Spec((10**5, 65521), "u1", layout="C65521c")
    with pytest.raises(ValueError, match="separate copies"):
        jt.plan(jt.to_layout, spec, "C65519c")


def test_known_blocked_shapes(device):
    assert jt.to_layout(device.put(arange(1, 7, 1, 5)), "nChw8c", source="NCHW").shape == (
        1,
        1,
        1,
        5,
        8,
    )
    wide = device.tensor(arange(1, 17, 9, 5), layout="NCHW").to_layout("NCHW16c")
    narrow = wide.to_layout("NCHW8c")
    assert (narrow.shape, narrow.sizes) == ((1, 3, 9, 5, 8), {"N": 1, "C": 17, "H": 9, "W": 5})
    weights = arange(20, 18, 2, 3)
    flat = device.fetch(jt.to_layout(device.put(weights), "OIhw4i16o4i", source="OIHW")).ravel()
    assert (flat.size, flat[4422]) == (6144, weights[17, 6, 1, 2])


def test_padding_is_zero_in_an_out_full_of_nan(device):
    out = device.put(np.full((1, 1, 2, 8), np.nan, "f4"))
    jt.to_layout(device.put(np.zeros((1, 3, 2), "f4")), "NCW8c", source="NCW", bias=1, out=out)
    assert device.fetch(out).reshape(2, 8).tolist() == [[1, 1, 1, 0, 0, 0, 0, 0]] * 2


def test_a_bare_array_keeps_its_padding_as_data():
    assert jt.to_layout(arange(1, 1, 4), "NC", source="NC4c").tolist() == [[0, 1, 2, 3]]


def test_layouts_match_onednns_packed_weights():
    torch = pytest.importorskip("torch")
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    weights = arange(20, 18, 3, 3, dtype="f4") + 1
    opaque = torch._C._nn.mkldnn_reorder_conv2d_weight(
        torch.from_numpy(weights).to_mkldnn(), [1, 1], [1, 1], [1, 1], 1
    )
    theirs = ctypes.string_at(torch.ops.mkldnn.data_ptr(opaque), torch.ops.mkldnn._nbytes(opaque))
    # oneDNN chooses by the CPU, and does not say which.
    tags = [tag for n in (4, 8, 16, 24, 32, 64) for tag in (f"OIhw{n}i{n}o", f"Ohwi{n}o")]
    ours = {jt.to_layout(weights, tag, source="OIHW").tobytes() for tag in [*tags, "OIHW", "HWIO"]}
    assert theirs in ours


def test_to_layout_is_a_view_only_if_memory_is_in_that_order():
    image = jt.Tensor(arange(4, 5, 16), layout="HWC")
    for layout in "HWC", "NHWC", "HWC8":
        assert image.permute("CHW").to_layout(layout).data_ptr == image.data_ptr
    for layout in "CHW", "HWC32", "CHW8":
        assert not image.to_layout(layout).is_external
    assert image[:, ::2].to_layout("HWC").is_contiguous
