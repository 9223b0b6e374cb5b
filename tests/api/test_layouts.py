"""Layout, and how a tag follows its tensor."""

import copy
import itertools
from functools import partial

import numpy as np
import pytest
from numpy.exceptions import AxisError

import jittensor as jt
from tests.api.support import arange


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
