"""Every registered operation gives NumPy's result on every back end.

An operation with no example fails, and so does one that a back end lacks, unless the example
declares the refusal.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import jittensor as jt
from jittensor._ops import FUNCTIONS
from tests.api.support import same
from tests.cuda.moves import only
from tests.cuda.test_tiers import run_pytest


class Example(NamedTuple):
    call: Callable
    """Takes the public function and an array of shape (3, 4, 6)."""
    expected: Callable
    dtype: str = "float32"
    refused: tuple = ()
    """Pairs of a back end, and what its TypeError says."""


ROWS = np.float32([0.5, -2, 3, 0.25])
PLACES = [[[0, -1], [3, 3], [5, 1], [2, 4]]]


def _written(x):
    x = x.copy()
    x[:, [0, 2]] = 2 * x[:, 2:]
    return x


KEY = np.s_[[[2], [0]], 3:0:-2, [-1, 4, 0]]


def _assigned(x):
    x = x.copy()
    x[KEY] = 2 * x[0, :3, :2]
    return x


def _blocked(x):
    return np.pad(x, ((0, 0), (0, 2), (0, 0))).reshape(3, 2, 3, 6).transpose(0, 1, 3, 2)


EXAMPLES = {
    "copy": Example(lambda f, x: f(x, scale=2, bias=1), lambda x: 2 * x + 1),
    "select": Example(lambda f, x: f(x, 1, -1), lambda x: x[:, -1]),
    "reshape": Example(lambda f, x: f(x[:, 1:], (2, -1)), lambda x: x[:, 1:].reshape(2, -1)),
    "permute": Example(
        lambda f, x: f(x, (2, 0, 1), scale=ROWS, scale_dim=1),
        lambda x: (x * ROWS[:, None]).transpose(2, 0, 1),
    ),
    "flip": Example(lambda f, x: f(x, (0, 2)), lambda x: x[::-1, :, ::-1]),
    "rot90": Example(lambda f, x: f(x, 3, (2, 1)), lambda x: np.rot90(x, 3, (2, 1))),
    "diagonal": Example(lambda f, x: f(x, 1, 2, 1), lambda x: x.diagonal(1, 2, 1)),
    "to_layout": Example(lambda f, x: f(x, "NCW3c", source="NCW"), _blocked),
    "rearrange": Example(
        lambda f, x: f([x[0], x[2]], "n (h p) w -> (w n) p h", p=2),
        lambda x: x[::2].reshape(2, 2, 2, 6).transpose(3, 0, 2, 1).reshape(12, 2, 2),
    ),
    "index_select": Example(lambda f, x: f(x, 2, PLACES), lambda x: x.take(PLACES, 2)),
    "concat": Example(
        lambda f, x: f([x[:, 3:], x[:, :3]], 1, scale=ROWS, scale_dim=1),
        lambda x: np.roll(x, 1, 1) * ROWS[:, None],
    ),
    "stack": Example(lambda f, x: f([x[0], x[2]], -1), lambda x: np.stack([x[0], x[2]], -1)),
    "pad": Example(
        lambda f, x: f(x, {1: (-1, 5), 2: 2}, mode="reflect"),
        lambda x: np.pad(x[:, 1:], ((0, 0), (0, 5), (2, 2)), "reflect"),
    ),
    "pad_stack": Example(
        lambda f, x: f([x[0], x[1, 1:]], value=7, side="left"),
        lambda x: np.stack([x[0], np.pad(x[1, 1:], ((1, 0), (0, 0)), constant_values=7)]),
    ),
    "roll": Example(lambda f, x: f(x, (1, -8), (0, 2)), lambda x: np.roll(x, (1, -8), (0, 2))),
    "tile": Example(lambda f, x: f(x, (2, 1, 1, 3)), lambda x: np.tile(x, (2, 1, 1, 3))),
    "repeat": Example(lambda f, x: f(x, "a b c -> a (b 2) c"), lambda x: x.repeat(2, 1)),
    "repeat_interleave": Example(
        lambda f, x: f(x, [1, 0, 3, 2], 1), lambda x: x.repeat([1, 0, 3, 2], 1)
    ),
    "unfold": Example(
        lambda f, x: f(x, 2, 3, 2), lambda x: sliding_window_view(x, 3, 2)[:, :, ::2]
    ),
    "take_along_dim": Example(
        lambda f, x: f(x, PLACES, 2), lambda x: np.take_along_axis(x, np.array(PLACES), 2)
    ),
    "index_copy": Example(lambda f, x: f(jt.copy(x), 1, [2, 0, -2], x[:, 1:], scale=2), _written),
    "getitem": Example(lambda f, x: f(x, KEY, scale=2), lambda x: 2 * x[KEY]),
    "setitem": Example(lambda f, x: f(jt.copy(x), KEY, x[0, :3, :2], scale=2), _assigned),
    "normalize": Example(
        lambda f, x: f(x, "NWC", source="NCW", mean=ROWS, std=2, value_range=(0, 1), swap_rb=True),
        lambda x: (x[:, [2, 1, 0, 3]].transpose(0, 2, 1) - ROWS) / 2,
    ),
    "quantize": Example(
        lambda f, x: f(x, "int8", scale=0.375, zero_point=3),
        lambda x: np.clip(np.rint(x / 0.375) + 3, -128, 127).astype(np.int8),
        refused=(("torch_gradient", "has no gradient"),),
    ),
    "dynamic_quantize": Example(
        lambda f, x: f(x, "int8", block=(1, 1, -1)).codes,
        lambda x: np.rint(x / (abs(x).max(-1, keepdims=True) / 127)).astype(np.int8),
        refused=(("torch_gradient", "has no gradient"), ("plan", "one result")),
    ),
    "dequantize": Example(
        lambda f, x: f(x, scale=ROWS[None, :, None], zero_point=3, packed="uint4"),
        lambda x: (
            (np.stack([x & 15, x >> 4], -1).reshape(3, 4, 12) - np.float32(3)) * ROWS[:, None]
        ),
        "uint8",
    ),
    "pack": Example(lambda f, x: f(x, 4), lambda x: x[..., ::2] & 15 | x[..., 1::2] << 4, "uint8"),
    "unpack": Example(
        lambda f, x: f(x, bool, 0),
        lambda x: np.unpackbits(x, 0, bitorder="little").astype(bool),
        "uint8",
    ),
}


def on_numpy(example, function, x):
    return example.call(function, x)


def on_plan(example, function, x):
    return example.call(lambda y, *args, **options: jt.plan(function, y, *args, **options)(y), x)


def on_dask(example, function, x):
    lazy = example.call(function, pytest.importorskip("dask.array").from_array(x, (2, 3, 4)))
    return lazy.compute(scheduler="sync")


def on_cuda(example, function, x):
    return example.call(function, jt.Tensor(x).to("cuda:0")).to("cpu").numpy()


def on_torch(example, function, x):
    return example.call(function, pytest.importorskip("torch").tensor(x)).numpy()


def on_torch_vmap(example, function, x):
    torch = pytest.importorskip("torch")
    batch = torch.tensor(np.stack([x[::-1], x], 1))
    return torch.vmap(functools.partial(example.call, function), 1)(batch)[1].numpy()


def on_torch_compile(example, function, x):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    compiled = torch.compile(example.call, fullgraph=True, backend="aot_eager")
    return compiled(function, torch.tensor(x)).numpy()


def on_torch_export(example, function, x):
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, y):
            return example.call(function, y)

    program = torch.export.export(Model(), (torch.tensor(np.zeros_like(x)),))
    assert "jittensor" not in "".join(str(node.target) for node in program.graph.nodes)
    return program.module()(torch.tensor(x)).numpy()


def on_torch_gradient(example, function, x):
    torch = pytest.importorskip("torch")
    given = torch.tensor(x, requires_grad=x.dtype.kind == "f")
    result = example.call(function, given)
    if given.requires_grad:
        weights, gradient = _weights_and_gradient(example, x)
        result.backward(torch.tensor(weights))
        np.testing.assert_array_equal(given.grad, gradient)
    return result.detach().numpy()


def on_jax(example, function, x):
    return example.call(function, pytest.importorskip("jax.numpy").asarray(x))


def on_jax_jit(example, function, x):
    return pytest.importorskip("jax").jit(functools.partial(example.call, function))(x)


def on_jax_vmap(example, function, x):
    jax = pytest.importorskip("jax")
    mapped = jax.jit(jax.vmap(functools.partial(example.call, function), 1))
    return np.asarray(mapped(np.stack([x[::-1], x], 1)))[1]


def on_jax_gradient(example, function, x):
    jax = pytest.importorskip("jax")
    result, backward = jax.vjp(jax.jit(functools.partial(example.call, function)), x)
    if x.dtype.kind == result.dtype.kind == "f":
        weights, gradient = _weights_and_gradient(example, x)
        np.testing.assert_array_equal(backward(weights)[0], gradient)
    return result


def _weights_and_gradient(example, x):
    """A move is affine, so the gradient of a weighted sum is what a step of 1 in each item adds."""
    start = example.expected(x)
    weights = np.arange(start.size, dtype=start.dtype).reshape(start.shape)
    steps = np.eye(x.size, dtype=x.dtype).reshape(-1, *x.shape)
    gradient = [((example.expected(x + step) - start) * weights).sum() for step in steps]
    return weights, np.reshape(gradient, x.shape)


QUICK = [on_numpy, on_plan, on_dask, on_torch, on_torch_gradient, on_torch_vmap, on_jax, on_jax_jit]
SLOW = [on_torch_compile, on_torch_export, on_jax_vmap, on_jax_gradient]
BACK_ENDS = [
    *QUICK,
    *[pytest.param(run, marks=pytest.mark.slow) for run in SLOW],
    pytest.param(on_cuda, marks=only("simulator", "hardware")),
]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("run", BACK_ENDS)
def test_an_operation_conforms(run, name):
    example, function = EXAMPLES[name], getattr(jt, name)
    x = np.random.default_rng(0).integers(-60, 60, (3, 4, 6)).astype(example.dtype)
    if message := dict(example.refused).get(run.__name__.removeprefix("on_")):
        with pytest.raises(TypeError, match=message):
            run(example, function, x)
    else:
        same(run(example, function, x), np.ascontiguousarray(example.expected(x)))


@pytest.mark.slow
@only(None)
def test_every_operation_conforms_in_the_simulator():
    run_pytest(__file__, "-k", "on_cuda", NUMBA_ENABLE_CUDASIM="1")
