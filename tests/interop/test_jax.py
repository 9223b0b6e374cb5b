"""Calls under JAX's transforms give the eager values and errors."""

import numpy as np
import pytest

import jittensor as jt
from tests.api.support import arange, same

jax = pytest.importorskip("jax")
jnp = jax.numpy


def test_traced_arguments_are_inputs_of_the_graph():
    table = jnp.asarray(arange(3, 4, dtype="float32"))

    def model(x, indices, scale, step):
        return (
            jt.index_select(x, 1, indices, scale=scale, scale_dim=0),
            jt.index_select(table, 1, indices),
            jt.index_copy(x, 1, indices, table[:, :3]),
            jt.select(table, 0, step),
            jt.roll(x, step, 1),
            jt.pad(x, 1, value=scale[0]),
            jt.copy(x, scale=[scale[0], 2, step], scale_dim=0),
        )

    compiled = jax.jit(model)
    for indices, step in ([0, -1, 3], 1), ([2, 2, 1], -2):
        given = -table, jnp.asarray(indices), jnp.asarray([0.5, 2.0, step]), jnp.asarray(step)
        for found, expected in zip(compiled(*given), model(*given), strict=True):
            same(found, expected)


@pytest.mark.slow
def test_other_arguments_get_their_gradients():
    image = jnp.asarray(arange(2, 3, dtype="uint8"))

    def loss(mean, scale, rows):
        normal = jt.normalize(image, "CW", source="WC", mean=mean, std=0.5)
        scaled = jt.copy(image.astype("int32"), dtype="float32", scale=scale)
        return normal.sum() + scaled.sum() + jt.index_copy(jnp.ones(4), 0, [1, 1, 2], rows).sum()

    for transform in jax.grad, lambda f, numbers: jax.jit(jax.grad(f, numbers)):
        found = transform(loss, (0, 1, 2))(jnp.ones(3), 2.0, jnp.ones(3))
        assert [each.tolist() for each in found] == [[-4, -4, -4], 15, [0, 1, 1]]


@pytest.mark.parametrize(
    ("call", "good", "bad", "message"),
    [
        (lambda k: jt.index_select(jnp.ones(3), 0, k), -3, 3, "index is out of range"),
        (lambda k: jt.pad(jnp.ones(3, "uint8"), 1, value=k), 255, -1, "does not fit"),
    ],
)
def test_a_bad_value_fails_when_the_graph_runs(call, good, bad, message):
    same(jax.vmap(call)(jnp.asarray([good]))[0], call(good))
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(jax.jit(call)(bad))


@pytest.mark.slow
@pytest.mark.parametrize("src", ["uint8", "int32", "uint32", "bfloat16", "float16", "float32"])
def test_conversions_and_codes_are_the_kernels(src):
    values = np.random.default_rng(0).normal(0, 90, 4096)
    edges = [0.5, 1.5, 255.5, 65520, 2**24 + 1, 2**31 - 1, np.inf, -np.inf]
    x = jnp.asarray(jt.copy(np.concatenate([values, edges]), dtype=src))
    scale = jt.copy(jnp.asarray(3.0), dtype=src)
    made = [
        "bool",
        "int8",
        "uint16",
        "int32",
        "bfloat16",
        "float16",
        "float32",
        "float8_e4m3fn",
        "float8_e5m2",
    ]

    def model(x):
        results = [jt.copy(x, dtype=dst, **more) for dst in made for more in ({}, {"scale": 0.75})]
        results.append(jt.copy(jt.copy(x, dtype="bfloat16"), dtype="float32"))
        for dst in "int8", "int4", "uint2", "float4_e2m1fn", "float8_e4m3fn":
            codes = jt.quantize(x, dst, scale=scale)
            results += codes, jt.dequantize(codes, scale=0.3)
        return *results, jt.unpack(jt.quantize(x, "int4", scale=7, pack_dim=0), "int4")

    for found, expected in zip(jax.jit(model)(x), model(x), strict=True):
        same(found, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jt.copy(x, out=np.zeros((2, 2), "f4")), "takes no out="),
        (lambda x: jt.copy(x, dtype="float64"), "jax_enable_x64"),
        (lambda x: jt.copy(x, dim_order=(1, 0)), "no dim_order"),
        (lambda x: jt.repeat_interleave(x, x[0].astype(int), 0), "traced repeats"),
        (lambda x: jt.copy(np.ones(2), scale=x[0, 0]), "every input must be"),
    ],
)
def test_what_a_trace_cannot_do_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        jax.jit(call)(jnp.ones((2, 2)))


def test_an_empty_axis_has_one_empty_window():
    assert jax.eval_shape(lambda x: jt.unfold(x, 0, 0, 1), jnp.ones(0)).shape == (1, 0)
