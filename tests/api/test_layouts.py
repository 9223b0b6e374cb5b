"""Layout, to_layout, and how a tag follows its tensor."""

import copy
import ctypes
import itertools
import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.exceptions import AxisError

import jittensor as jt
from tests.api.support import arange, arrays, check_call, noise, same


def packed(values, letters, layout):
    """Lay out `values`, whose axes are `letters`, by the index formula alone."""
    axes = [(name.upper(), int(size or 0)) for size, name in re.findall(r"(\d*)(\D)", layout)]
    left = dict(zip(letters, np.indices(values.shape), strict=True))
    sizes = dict(zip(letters, values.shape, strict=True))
    index, shape = [], []
    for letter, block in reversed(axes):
        at, size = left.get(letter, 0), sizes.get(letter, 1)
        index.insert(0, at % block if block else at)
        shape.insert(0, block or size)
        if block:
            left[letter], sizes[letter] = at // block, -(-size // block)
    result = np.zeros(shape, values.dtype)
    result[tuple(index)] = values
    return result


@pytest.mark.parametrize(
    ("spelling", "meaning"),
    [
        ("nhwc", "NHWC"),
        ("Nhwc", "NHWC"),
        ("nChw16c", "NCHW16c"),
        ("OIhw4i16o4i", "OIHW4i16o4i"),
        ("gOIhw8i8o", "GOIHW8i8o"),
        ("OHWIo4", "OHWI4o"),
        ("OHWIo4i2", "OHWI4o2i"),
        ("CHW32", "NCHW32c"),
        ("HWC8", "NHWC8c"),
        ("DHWC8", "NDHWC8c"),
        ("ACDB", "ACDB"),
    ],
)
def test_spellings(spelling, meaning):
    layout = jt.Layout(spelling)
    assert str(layout) == meaning
    assert layout == jt.Layout(meaning) == jt.Layout(layout) == meaning
    assert hash(layout) == hash(jt.Layout(meaning))
    assert layout != "XY"
    assert layout != "not a layout"


@pytest.mark.parametrize(
    ("spelling", "choices"),
    [
        ("NC4HW4", "NCHW4c.*CNHW4c"),
        ("NC1HWC0", "NCHW16c.*NCHW32c"),
        ("acdb", "NHWC.*OHWI.*ACDB"),
        ("aBcd16b", "NCHW16c.*OIHW16i"),
    ],
)
def test_ambiguous_spellings_name_the_choices(spelling, choices):
    with pytest.raises(ValueError, match=f"ambiguous.*{choices}"):
        jt.Layout(spelling)


@pytest.mark.parametrize(
    "text",
    ["", "NCHH", "NCHW16", "NCHW16x", "NCHW0c", "16cNCHW", "NCHW16C", "N C", "NCHW\n", "NÇ",
     "NCHW99999999999c", "C256c256c2c", "OI8192o8192i", "C" + "1c" * 64, "C" + "9" * 10**6 + "c"],
    ids=lambda text: text[:16],
)  # fmt: skip
def test_bad_layouts_are_refused(text):
    with pytest.raises(ValueError, match="layout"):
        jt.Layout(text)


def test_every_short_text_is_accepted_exactly_if_its_axes_make_sense():
    tokens = "N", "C", "W", "4c", "16c", "2w"
    for axes in itertools.chain(*[itertools.product(tokens, repeat=n) for n in (1, 2, 3, 4)]):
        text, capitals = "".join(axes), [axis for axis in axes if axis.isupper()]
        if len(set(capitals)) == len(capitals) and all(
            axis[-1].upper() in axes[: at + 1] for at, axis in enumerate(axes)
        ):
            layout = jt.Layout(text)
            shape = layout.shape(dict.fromkeys(capitals, 1))
            assert (str(layout), shape) == (text, tuple(int(axis[:-1] or 1) for axis in axes))
        else:
            with pytest.raises(ValueError, match="layout"):
                jt.Layout(text)


def test_axis_dimension_and_shape():
    assert [jt.Layout("NHWC").dimension(letter) for letter in "NHWC"] == [3, 2, 1, 0]
    assert [jt.Layout("NDHWC").dimension(letter) for letter in "NDHWC"] == [4, 3, 2, 1, 0]
    assert [jt.Layout("NCHW8c").axis(letter) for letter in "NCHW"] == [0, 1, 2, 3]
    assert jt.Layout("NCHW8c").shape({"N": 1, "C": 17, "H": 0, "W": 5}) == (1, 3, 0, 5, 8)
    with pytest.raises(AxisError, match=r"'D'.*N, H, W, C"):
        jt.Layout("NHWC").dimension("D")
    with pytest.raises(ValueError, match="size for W"):
        jt.Layout("HW").shape({"H": 1})


def test_a_layout_is_immutable():
    layout = jt.Layout("NCHW")
    with pytest.raises(AttributeError):
        layout._text = "NHWC"
    assert copy.deepcopy(layout) == layout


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


@pytest.mark.parametrize(
    "call",
    [
        jt.copy,
        partial(jt.copy, bias=1),
        partial(jt.select, dim="N", index=0),
        partial(jt.flip, dims="W"),
        partial(jt.permute, dims=(2, 1, 0, 3)),
        partial(jt.index_select, dim="W", indices=[1, 1]),
        partial(jt.pad, widths={"W": 1}, value=5),
        partial(jt.to_layout, layout="NCW4c"),
        lambda x: jt.concat([x, x], "N"),
    ],
)
def test_padding_is_zero_in_every_blocked_result(device, call):
    result = call(device.tensor(np.ones((2, 1, 2, 4), "f4"), layout="NCW4c", sizes={"C": 3}))
    assert result.sizes["C"] == 3
    assert device.fetch(result)[..., :3].all()
    assert not device.fetch(result)[..., 3].any()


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


@pytest.mark.parametrize(
    ("step", "plain", "blocked"),
    [
        (lambda t: t.select("N", 0), "CHW", "CHW4c"),
        (lambda t: t.select(1, 0), "NHW", None),
        (lambda t: t[0, :, 1:], "CHW", "CHW4c"),
        (lambda t: t[:, :1], "NCHW", None),
        (lambda t: t[None], None, None),
        (lambda t: t.narrow("H", 1, 2), "NCHW", "NCHW4c"),
        (lambda t: t.transpose("H", "W"), "NCWH", "NCWH4c"),
        (lambda t: t.transpose(1, -1), "NWHC", None),
        (lambda t: t.flip("W"), "NCHW", "NCHW4c"),
        (lambda t: t.flip(1), "NCHW", None),
        (lambda t: t.squeeze(), "CHW", "CHW4c"),
        (lambda t: t.unsqueeze(0), None, None),
        (lambda t: t.expand(3, *t.shape[1:]), "NCHW", "NCHW4c"),
        (lambda t: t.expand(3, *t.shape), None, None),
        (lambda t: t.split(2, "W")[0], "NCHW", "NCHW4c"),
        (lambda t: t.reshape(-1), None, None),
        (lambda t: t.astype("f4").clone().contiguous(), "NCHW", "NCHW4c"),
        (lambda t: jt.select(t, "H", 0), "NCW", "NCW4c"),
        (lambda t: jt.flip(t, 1), "NCHW", None),
        (lambda t: jt.index_select(t, "H", 0), "NCW", "NCW4c"),
        (lambda t: jt.index_select(t, "H", [[0]]), None, None),
        (lambda t: jt.concat([t, t], 1), "NCHW", None),
        (lambda t: jt.stack([t, t]), None, None),
        (lambda t: jt.pad(t, 1), "NCHW", None),
        (lambda t: jt.reshape(t, t.shape), None, None),
        (lambda t: jt.rearrange(t, "n ... -> ... n"), None, None),
    ],
)
def test_a_tag_follows_the_steps_that_keep_it_meaningful(step, plain, blocked):
    tensor = jt.Tensor(arange(1, 6, 3, 5), layout="NCHW")
    assert step(tensor).layout == plain
    result = step(tensor.to_layout("NCHW4c"))
    assert result.layout == blocked
    assert (result.sizes and result.sizes["C"]) == (blocked and 6)


def test_tags_must_agree():
    chw, hwc = (jt.zeros((2, 2, 2), "u1", layout=layout) for layout in ("CHW", "HWC"))
    three, four = (jt.zeros((1, 1, 4), "u1", layout="NC4c", sizes={"C": n}) for n in (3, 4))
    for first, second in (chw, hwc), (three, four):
        for join in jt.concat, jt.stack:
            with pytest.raises(ValueError, match=str(second.layout)):
                join([first, second])
        with pytest.raises(ValueError, match="tagged"):
            jt.copy(first, out=second)
    assert jt.permute(hwc, "CHW", out=chw) is chw
    assert jt.concat([jt.zeros((2, 2, 2), "u1"), chw], "W").layout == "CHW"
    with pytest.raises(AxisError, match="blocked"):
        jt.select(three, "C", 0)
