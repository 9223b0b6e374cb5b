"""A user's code, for a type checker alone. Each ignored line is a mistake that must be flagged."""

from typing import Any, assert_type

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import jittensor as jt
import jittensor.numpy as jnp

Array = NDArray[Any]


def functions(a: NDArray[np.uint8], b: Array, t: jt.Tensor, sizes: dict[str, int]) -> None:
    assert_type(jt.permute(a, (1, 0), dtype=np.float32, scale=1 / 255), Array)
    assert_type(jt.permute(b, np.argsort(a.shape), dtype=ml_dtypes.bfloat16), Array)
    assert_type(jt.copy(np.zeros((2, 3)), scale=b, bias=np.float32(1), scale_dim=0), Array)
    assert_type(jt.to_layout(t, "NHWC", scale=[1, 2, 3], scale_dim="C"), jt.Tensor)
    assert_type(jt.normalize(a, "CHW", source="HWC", mean=b, std=0.5), Array)
    assert_type(jt.concat([a, a], None), Array)
    assert_type(jt.concat([a, b]), Array)
    assert_type(jt.stack((t, t), -1), jt.Tensor)
    assert_type(jt.pad_stack([a[:2], a], multiple_of=8, side="left", value=-np.inf), Array)
    assert_type(jt.rearrange(a, "(a b) -> b a", **sizes), Array)
    assert_type(jt.rearrange(t, "(out in) -> in out", out=2), jt.Tensor)
    assert_type(jt.repeat([a, a], "n a -> a n r", r=2), Array)
    assert_type(jt.repeat([t, t], "n a -> a n r", r=2), jt.Tensor)
    assert_type(jt.pad(a, ((0, 1), (2, 3)), value=[1, 2]), Array)
    assert_type(jt.pad(t, {"H": (1, 2)}, mode="reflect"), jt.Tensor)
    assert_type(jt.index_select(a, 0, [[1], [2]]), Array)
    assert_type(jt.take_along_dim(a, b, 0), Array)
    assert_type(jt.index_copy(a, 0, t, 5), NDArray[np.uint8])
    assert_type(jt.select(a, 0, np.int64(0)), Array)
    assert_type(jt.unpack(jt.quantize(b, "int4", scale=b, pack_dim=0), "int4"), Array)
    assert_type(jt.dequantize(t, scale=[[1.0]], block=(1, 32)), jt.Tensor)


def destinations(a: NDArray[np.uint8], t: jt.Tensor, raw: bytearray, kept: Array | None) -> None:
    assert_type(jt.copy(t, out=a), NDArray[np.uint8])
    assert_type(jt.concat([a, a], out=t), jt.Tensor)
    assert_type(jt.rearrange(a, "a b -> b a", out=t), jt.Tensor)
    assert_type(jt.pack(a, 1, out=raw), bytearray)
    assert_type(jt.flip(a, 0, out=kept), Array)


def other_inputs(raw: bytes, unknown: Any, several: list[Any]) -> None:
    assert_type(jt.flip([[1, 2]], 0), Any)
    assert_type(jt.flip(raw, 0), Any)
    assert_type(jt.flip(unknown, 0), Any)
    assert_type(jt.concat(unknown), Any)
    assert_type(jt.concat(several), Any)
    assert_type(jt.rearrange(unknown, "a -> a"), Any)


def plans(a: NDArray[np.uint8], t: jt.Tensor) -> None:
    plan = jt.plan(jt.permute, jt.Spec((2, 3), np.uint8), (1, 0))
    assert_type(plan.output, jt.Spec)
    assert_type(plan(a), Array)
    assert_type(plan([a, a]), Array)
    assert_type(plan(t), jt.Tensor)
    assert_type(plan(a, out=t), jt.Tensor)


def methods(t: jt.Tensor, n: np.int64) -> None:
    assert_type(t.select("C", n).permute(1, 0)[..., None, ::n].reshape(n, -1), jt.Tensor)
    assert_type(t.split(2), tuple[jt.Tensor, ...])
    assert_type(jt.zeros((n, 2), "float32").astype(np.int8).numpy(), Array)


def mistakes(a: NDArray[np.uint8], t: jt.Tensor) -> None:
    jt.permute(a, 1.5)  # type: ignore[call-overload]
    jt.pad(a, 1, mode="mirror")  # type: ignore[call-overload]
    jt.pad_stack([a], side="top")  # type: ignore[call-overload]
    jt.select(t, 0, "last")  # type: ignore[call-overload]
    jt.index_select(a, 0, [0.5])  # type: ignore[list-item]
    jt.rearrange(a, "(a b) -> b a", a=4 / 2)  # type: ignore[call-overload]
    jt.copy(a, scael=2)  # type: ignore[call-overload]
    jt.copy(a, dtype=32)  # type: ignore[call-overload]
    jt.copy(a, out=[0])  # type: ignore[call-overload]
    jt.roll(t)  # type: ignore[call-overload]
    jt.quantize(a, "int8")  # type: ignore[call-overload]
    jt.index_copy(a, 0, [0], a, out=a)  # type: ignore[call-arg]
    jt.flip(a, 0).numpy()  # type: ignore[attr-defined]
    jt.flip(t, 0).sum()  # type: ignore[attr-defined]
    t.astype(32)  # type: ignore[arg-type]
    t[0.5]  # type: ignore[index]


def the_numpy_module(a: NDArray[np.uint8]) -> None:
    assert_type(jnp.roll(a, 1), NDArray[np.uint8])
    assert_type(jnp.float32(1), np.float32)
    assert_type(jnp.random.default_rng(), np.random.Generator)
    jnp.roll(a, 1, dims=0)  # type: ignore[call-overload]
