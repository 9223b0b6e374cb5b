"""Conversions to complex numbers and between records, which go member by member."""

import numpy as np
import pytest

import jittensor as jt
from jittensor._arrays import members
from tests.api.support import arange, noise, same

ORDER = np.array([3, 0, 0, -1])
CALLS = {
    "permute": lambda x, **more: jt.permute(x, (1, 0), **more),
    "reshape": lambda x, **more: jt.reshape(x, (3, 8), **more),
    "select": lambda x, **more: jt.select(x, 0, 2, **more),
    "index_select": lambda x, **more: jt.index_select(x, 1, ORDER.astype(">i2"), **more),
    "take_along_dim": lambda x, **more: jt.take_along_dim(x, ORDER[None], 1, **more),
    "concat": lambda x, **more: jt.concat([x, x], 1, **more),
    "stack": lambda x, **more: jt.stack([x, x], 2, **more),
    "roll": lambda x, **more: jt.roll(x, 5, **more),
    "tile": lambda x, **more: jt.tile(x, (2, 1), **more),
    "reflect": lambda x, **more: jt.pad(x, 2, mode="reflect", **more),
    "pad": lambda x, **more: jt.pad(x, 1, **more),
    "pad_stack": lambda x, **more: jt.pad_stack([x, x], multiple_of=5, **more),
    "getitem": lambda x, **more: jt.getitem(x, arange(4, 6) % 3 > 0, **more),
}
RECORD = np.dtype(
    [
        *[("id", ">i2"), ("name", "S3"), ("x", ">f4"), ("n", ">u4"), ("text", ">U2")],
        *[("flux", ">f8", (2, 2)), ("error", ">f8", (2, 2))],
        *[("pairs", [("a", "u1"), ("z", ">c8")], 2), ("none", ">i4", 0)],
    ]
)


def numbers(dtype):
    x = arange(4, 6) - 9
    return (x + 1j * x[::-1] if np.dtype(dtype).kind == "c" else x).astype(dtype)


def records(*shape):
    x = noise(shape, RECORD)
    x["text"] = "é!"
    return x


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("src", "dst"), [("f4", "c8"), ("f8", "c16"), (">i2", ">c8")])
def test_real_to_complex(device, name, src, dst):
    x = numbers(src)
    same(device.fetch(CALLS[name](device.put(x), dtype=dst)), CALLS[name](x.astype(dst)))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("src", "dst"), [("c8", None), (">c16", "c8"), ("i1", "c16")])
def test_a_scale_applies_to_both_halves_and_a_bias_to_the_real_one(name, src, dst):
    x, each = numbers(src), np.arange(1, 7) / 2
    choices = [{"scale": 0.5}, {"scale": 2, "bias": 3}, {"scale": each, "bias": each}]
    for given in choices[: 2 if name == "getitem" else 3]:
        expected = (x * given["scale"] + given.get("bias", 0)).astype(dst or src)
        dim = {"scale_dim": 1} if np.ndim(given["scale"]) else {}
        np.testing.assert_array_equal(
            CALLS[name](x, dtype=dst, **given, **dim), CALLS[name](expected), strict=True
        )


def test_halves_do_not_mix(device):
    x = np.array([complex(np.inf, 1), complex(2, np.nan), complex(-0.0, -0.0)], "c8")
    same(device.fetch(jt.copy(device.put(x), scale=2))[::2], (x.view("f4") * 2).view("c8")[::2])
    assert device.fetch(jt.copy(device.put(x), bias=1))[1].real == 3
    assert not device.fetch(jt.copy(device.put(x.real), dtype="c8", scale=np.inf)).imag.any()


def test_borders_targets_and_mixed_inputs(device):
    x, z = numbers("f8"), numbers("c8")
    padded = jt.pad(device.put(x), 1, value=2 - 1j, dtype="c16")
    same(device.fetch(padded), np.pad(x.astype("c16"), 1, constant_values=2 - 1j))
    joined = jt.concat([device.put(z), device.put(x)], dtype="c16", bias=1)
    same(device.fetch(joined), np.concatenate([z, x]) + 1)
    target = jt.index_copy(device.put(z), 0, [2, 0], device.put(x[:2]))
    z[[2, 0]] = x[:2]
    same(device.fetch(target), z)
    z[:, x[0] < -6] = x[:, :3]
    same(device.fetch(jt.setitem(target, np.s_[:, x[0] < -6], device.put(x[:, :3]))), z)


@pytest.mark.parametrize("name", CALLS)
def test_the_byte_order_of_records(name):
    x, native = records(4, 6), RECORD.newbyteorder("=")
    assert CALLS[name](x, dtype=native).tobytes() == CALLS[name](x.astype(native)).tobytes()


def test_fields_convert_by_name_and_gaps_stay_clean(device):
    x = np.array([(1, 2.5, 3), (4, -5, 6)], ">i2,>f8,>i4")
    wanted = np.dtype("i4,f4,u1", align=True)
    expected = np.zeros(2, wanted)
    expected[...] = x
    assert device.fetch(jt.copy(device.put(x), dtype=wanted)).tobytes() == expected.tobytes()
    table = np.ones(2, "i2,f8,i4")
    jt.copy(x[["f0", "f2"]], out=table[["f0", "f2"]])
    assert table.tolist() == [(1, 1, 3), (4, 1, 6)]
    assert jt.concat([x, table], dtype=wanted).tolist() == x.tolist() + table.tolist()


def test_large_records_go_in_blocks_and_may_be_swapped_in_place(monkeypatch):
    monkeypatch.setattr(members, "_BLOCK_BYTES", 50_000)
    x, native = records(150, 110), RECORD.newbyteorder("=")
    expected = x.astype(native)
    assert jt.copy(x, dtype=native).tobytes() == expected.tobytes()
    assert jt.copy(x, out=x.view(native)).tobytes() == expected.tobytes()
    assert jt.permute(x.view(native), (1, 0), out=x.reshape(110, 150)).tobytes() == (
        expected.T.astype(RECORD).tobytes()
    )


def test_an_input_that_out_overlaps_is_read_first():
    z = numbers("c16")
    expected = z.imag[::-1].astype("c16")
    same(jt.copy(z.imag[::-1], out=z), expected)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (IndexError, lambda out: jt.index_select(np.ones(2), 0, [0, 1, 2], out=out)),
        (ValueError, lambda out: jt.copy(np.ones(2), out=out)),
        (TypeError, lambda out: jt.concat([np.ones(2), np.array(["a"])], out=out)),
        (TypeError, lambda out: jt.pad(np.ones(1), 1, value="a", out=out)),
        (TypeError, lambda out: jt.dequantize(np.ones(3, "i1"), scale=1, out=out)),
        (TypeError, lambda out: jt.copy(np.ones(3, "f8,f8"), out=out.view("f8,i8"), scale=2)),
        (TypeError, lambda out: jt.copy(np.ones(3, "f8,S1"), out=out.view("f8,f8"))),
        (TypeError, lambda out: jt.copy(np.ones(3, [("a", "f8")]), out=out.view("f8,f8"))),
    ],
)
def test_a_bad_call_writes_nothing(error, call):
    out = np.full(3, 7 + 7j)
    with pytest.raises(error):
        call(out)
    assert out.tolist() == [7 + 7j] * 3


def test_plans_dask_and_numba():
    da, numba = map(pytest.importorskip, ("dask.array", "numba"))
    x = numbers("f8")
    plan = jt.plan(jt.permute, x, (1, 0), dtype="c16", scale=2)
    assert plan.explain()
    same(plan(x), 2 * x.T.astype("c16"))
    same(jt.copy(da.from_array(x, 3), dtype="c16").compute(scheduler="sync"), x.astype("c16"))
    same(numba.njit(lambda x: jt.copy(x, dtype=np.complex128))(x), x.astype("c16"))
    same(jt.elementwise(lambda item: item + 1, x, dtype="c16"), x.astype("c16") + 1)


@pytest.mark.parametrize("src", ["f8", "c16"])
def test_gradients_and_tracing(src):
    torch, jax = map(pytest.importorskip, ("torch", "jax"))
    x = torch.tensor(numbers(src), requires_grad=True)
    for more in {}, {"scale": 2, "bias": 1}, {"scale": [1, 2, 3, 4], "scale_dim": 0}:
        use = lambda x: jt.flip(x, 0, dtype="c16", **more)  # noqa: B023, E731
        assert torch.autograd.gradcheck(use, x, fast_mode=True)
    single = numbers(src).astype("c8" if src == "c16" else "f4")
    use = lambda x: jt.flip(x, 0, dtype="c8", scale=2, bias=1)  # noqa: E731
    same(jax.jit(use)(single), use(single))
