"""A user's function on other libraries' arrays."""

import types

import numpy as np
import pytest

import jittensor as jt

X = np.arange(12.0).reshape(3, 4)
SQUARE = X[:, :3]


def add(a, b):
    return a + b


def both(a, b):
    return a + b, a < b


def test_dask_stays_lazy_and_broadcasts_over_any_chunks():
    da = pytest.importorskip("dask.array")
    reads = []
    x = da.from_array(X, (2, 3)).map_blocks(lambda chunk: reads.append(1) or chunk, meta=X)
    others = [X[::-1], X[0].tolist(), da.from_array(X[:, :1], 1), da.from_array(X, (1, 2)), 2.0]
    results = [jt.elementwise(add, x, other) for other in others]
    total, less = jt.elementwise(both, X[1], x, dtype=("f4", None))
    assert not reads
    for result, other in zip(results, others, strict=True):
        np.testing.assert_array_equal(result.compute(), X + np.asarray(other), strict=True)
    assert (total.dtype, less.dtype) == ("f4", "?")
    for ours, right in zip(da.compute(total, less), both(X[1], X), strict=True):
        assert np.array_equal(ours, right)
    assert jt.elementwise(add, x.sum(), 1.0).compute() == X.sum() + 1
    with pytest.raises(TypeError, match="is lazy"):
        jt.elementwise(add, x, x, out=X.copy())
    with pytest.raises(ValueError, match="broadcast"):
        jt.elementwise(add, x, X.T)


def test_dask_uses_the_values_of_the_call_even_in_another_process():
    da, cloudpickle = pytest.importorskip("dask.array"), pytest.importorskip("cloudpickle")
    gain, table, settings = 2, np.ones(1), types.ModuleType("settings")
    settings.bias = 5
    result = jt.elementwise(lambda v: gain * v + table[0] + settings.bias, da.from_array(X, 2))
    gain = table[0] = settings.bias = 0
    for each in result, cloudpickle.loads(cloudpickle.dumps(result)):
        assert np.array_equal(each.compute(), 2 * X + 6)


def test_xarray_keeps_its_labels_and_refuses_those_that_disagree():
    xr = pytest.importorskip("xarray")
    x = xr.DataArray(SQUARE, {"x": [1, 2, 3]}, ("y", "x"), attrs={"units": "m"})
    xr.testing.assert_identical(jt.elementwise(add, x[0], x), (x + x[0]).drop_attrs())
    assert x.attrs
    out = xr.zeros_like(x)
    total, less = jt.elementwise(both, x, SQUARE.T, out=(out, None))
    assert total is out
    xr.testing.assert_equal(out, x + SQUARE.T)
    xr.testing.assert_equal(less, x < SQUARE.T)
    for other in x.T, x.rename(y="z"), x[:, 0]:
        with pytest.raises(ValueError, match="dimensions"):
            jt.elementwise(add, x, other)
    with pytest.raises(ValueError, match="dimensions"):
        jt.elementwise(add, x, x, out=out.T)
    with pytest.raises(ValueError, match="align"):
        jt.elementwise(add, x, x[:, ::-1])


def test_xarray_over_dask_stays_lazy():
    xr, da = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    x = xr.DataArray(X, dims=("y", "x")).chunk(2)
    result = jt.elementwise(add, x, x)
    assert isinstance(result.data, da.Array)
    xr.testing.assert_equal(result, x + x)
    assert np.array_equal(jt.elementwise(add, x, x, out=np.empty_like(X)), 2 * X)
    with pytest.raises(ValueError, match="dimensions"):
        jt.elementwise(add, x.data, x.rename(y="z"), x)


@pytest.mark.parametrize("library", ["h5py", "zarr"])
def test_datasets_are_read_and_written(library, tmp_path):
    module = pytest.importorskip(library)
    if library == "h5py":
        file = module.File(tmp_path / "x.h5", "w")
        x = file.create_dataset("x", data=X)
    else:
        x = module.array(X, chunks=(2, 2))
    np.testing.assert_array_equal(jt.elementwise(add, x, X[0]), X + X[0], strict=True)
    assert jt.elementwise(add, x, X, out=x) is x
    total, less = jt.elementwise(both, X, x, out=(x, None))
    assert total is x
    assert np.array_equal(less, X > 0)
    with pytest.raises(ValueError, match="out has shape"):
        jt.elementwise(add, SQUARE, SQUARE, out=x)
    assert np.array_equal(x[:], 3 * X)


def test_jax_arrays_work_eagerly():
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(SQUARE, "float32")
    result = jt.elementwise(add, x, x.T)
    assert isinstance(result, jax.Array)
    assert np.array_equal(result, SQUARE + SQUARE.T)
    assert jt.elementwise(add, x, 0.5, dtype="float32").dtype == "float32"
    with pytest.raises(ValueError, match="read-only"):
        jt.elementwise(add, x, x, out=x)
    with pytest.raises(TypeError, match="JAX cannot trace"):
        jax.jit(lambda v: jt.elementwise(add, v, v))(x)


class Measured(np.ndarray):
    unit = None


def measured(unit):
    x = X.copy().view(Measured)
    x.unit = types.SimpleNamespace(name=unit)
    return x


def test_units_must_agree_and_a_palette_is_refused():
    np.testing.assert_array_equal(jt.elementwise(add, measured("m"), measured("m")), 2 * X)
    for other, out in (measured("km"), None), (X, measured("km")):
        with pytest.raises(TypeError, match="mixes the units"):
            jt.elementwise(add, measured("m"), other, out=out)
    with pytest.raises(TypeError, match="mask"):
        jt.elementwise(add, X, np.ma.masked_less(X, 3))
    image = pytest.importorskip("PIL.Image").new("P", (4, 3))
    with pytest.raises(TypeError, match="palette"):
        jt.elementwise(add, image, X)


def test_blocks_keep_their_zeros_and_must_hold_as_many_items():
    def blocked(width):
        return jt.to_layout(jt.Tensor(X[:, :width], layout="HW"), "HW8w")

    result = jt.elementwise(add, blocked(3), 1.0)
    assert result.equals(jt.to_layout(jt.Tensor(SQUARE + 1, layout="HW"), "HW8w"))
    with pytest.raises(ValueError, match="an earlier one"):
        jt.elementwise(add, blocked(3), blocked(1))


@pytest.mark.slow
def test_torch_compile_breaks_its_graph_and_export_is_refused():
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, x):
            return jt.elementwise(lambda a, b, weight: a - weight * b, x + 1, x.T, 2.0) * 3

    compiled = torch.compile(Model(), backend="aot_eager")
    for x in torch.tensor(SQUARE), torch.tensor(X[:2, :2]):
        assert torch.equal(compiled(x), (x + 1 - 2 * x.T) * 3)
    with pytest.raises(TypeError, match="no gradient"):
        compiled(x.clone().requires_grad_())
    with pytest.raises(TypeError, match="exported"):
        torch.export.export(Model(), (x,), strict=False)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.export.export(Model(), (x,), strict=True)
