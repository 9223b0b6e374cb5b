"""xarray's arrays keep their names, and stay lazy."""

import numpy as np
import pytest

import jittensor as jt

xr = pytest.importorskip("xarray")


@pytest.fixture
def a():
    coords = {"y": [10, 20, 30], "edge": [1, 2, 3], "area": (("y", "edge"), np.eye(3, k=1))}
    return xr.DataArray(np.arange(9.0).reshape(3, 3), coords, ("y", "edge"), "t", {"units": "K"})


def test_copy_and_permute_keep_the_labels(a):
    xr.testing.assert_identical(jt.copy(a, dtype="f4"), a.astype("f4"))
    assert not np.shares_memory(jt.copy(a).data, a.data)
    for dims in ("edge", "y"), (1, 0), iter([-1, "y"]):
        xr.testing.assert_identical(turned := jt.permute(a, dims), a.T)
        assert turned.data.flags.c_contiguous
    xr.testing.assert_identical(jt.permute(a.variable, (1, 0)), a.variable.T)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, dim: jt.select(x, dim, 1),
        lambda x, dim: jt.flip(x, [dim]),
        lambda x, dim: jt.roll(x, 1, dim),
        lambda x, dim: jt.index_select(x, dim, [2, 0]),
        lambda x, dim: jt.concat([x, x], dim),
        lambda x, dim: jt.pad(x, {dim: 1}, mode="edge"),
        lambda x, dim: jt.unfold(x, dim, 2, 1),
        lambda x, dim: jt.repeat_interleave(x, 2, dim),
        lambda x, dim: jt.tile(x, 2, scale=[1, 2, 3], scale_dim=dim),
        lambda x, dim: jt.quantize(x, "int4", scale=2, pack_dim=dim),
    ],
)
def test_a_name_is_an_axis(a, use):
    result = use(a, "edge")
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, use(a.data, 1))
    with pytest.raises(ValueError, match="not among the dimensions"):
        use(a, "z")


def test_a_dask_array_inside_stays_lazy(a):
    dask, da = map(pytest.importorskip, ("dask", "dask.array"))
    lazy = a.chunk(2)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
        turned, joined = jt.permute(lazy, ("edge", "y")), jt.concat([lazy.data, lazy], "y")
        changed = jt.index_copy(lazy, "y", [0], 7)
    assert all(isinstance(each, da.Array) for each in (turned.data, joined, changed))
    xr.testing.assert_identical(turned.compute(), a.T)
    np.testing.assert_array_equal(joined, np.vstack([a, a]))
    assert changed[:, 0].compute().tolist() == [7, 3, 6]


@pytest.mark.parametrize(
    "use",
    [
        lambda a: jt.stack([a, a.T]),
        lambda a: jt.concat([a.data, a, a.rename(y="z")]),
        lambda a: jt.copy([a, a.T]),
        lambda a: jt.stack([a.chunk().data, a, a.T]),
        lambda a: jt.copy(a, out=a.T.copy()),
        lambda a: jt.index_copy(a, 0, [0, 1, 2], a.T),
        lambda a: jt.quantize(a, "int8", scale=a.T),
        lambda a: jt.take_along_dim(a, a.argsort().T, "edge"),
    ],
)
def test_dimensions_must_agree(a, use):
    with pytest.raises(ValueError, match="dimensions"):
        use(a)


def test_a_named_mask_must_lie_on_its_own_dimensions(a):
    assert jt.getitem(a, a > 6).tolist() == [7, 8]
    assert jt.getitem(a, np.s_[None, ..., a.edge > 2]).tolist() == [[[2], [5], [8]]]
    places = (a % 3).astype(int)
    for key in a.T > 6, a.edge > 2, (..., a.y > 10), (places, places.T):
        with pytest.raises(ValueError, match="dimensions"):
            jt.getitem(a, key)
        with pytest.raises(ValueError, match="dimensions"):
            jt.setitem(a, key, 0)


def test_a_plan_with_a_layout_reads_a_dask_array_inside(a):
    pytest.importorskip("dask")
    plan = jt.plan(jt.select, jt.Spec(a.shape, a.dtype, layout="HW"), "W", 1)
    assert plan(a.chunk(2)).tolist() == [1, 4, 7]


def test_one_can_be_written(a):
    out = xr.zeros_like(a.T)
    assert jt.permute(a, ("edge", "y"), out=out) is out
    xr.testing.assert_equal(out, a.T)
    assert jt.index_copy(a, "edge", [0], -1) is a
    assert a[:, 0].data.tolist() == [-1] * 3
