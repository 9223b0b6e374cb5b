"""Copies to measure, each written once for jittensor and in every peer's best idiom."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import jittensor as jt
from jittensor_bench import opencv
from jittensor_bench.timing import Action
from jittensor_bench.workloads import Permutation, Shape

Idiom = Callable[[Any, Any, Any], Any]
"""`idiom(library, x, out)` returns the result. `out` is None where the transform allocates."""

BLOCK = 16


class Transform(NamedTuple):
    """A copy without its data. The first of NumPy's idioms defines the right result."""

    shape: Shape
    dtype: str
    ours: Callable[[Any, Any], Any]
    peers: Mapping[str, Sequence[Idiom]]
    out_shape: Shape | None = None
    """The shape of the preallocated `out`, or None if each side allocates its result."""
    arrange: Callable[[Any], Any] = lambda x: x
    """Turns the dense input into the argument of the call, before the clock starts."""
    dims: Shape | None = None
    """The permutation, if the transform is nothing else."""
    tolerance: float = 0

    def calls(self, peer: str, library: Any, x: Any, out: Any) -> list[Action]:
        """Bind a peer's idioms to its own arrays."""
        return [partial(idiom, library, self.arrange(x), out) for idiom in self.peers.get(peer, ())]


def resized(shape: Shape, scale: float, grow: int = 0) -> Shape:
    """Scale a shape's size: up along axis `grow`, or down by halving the longest axes."""
    extents = list(shape)
    if scale > 1:
        extents[grow] = round(extents[grow] * scale)
    while scale < 1 and math.prod(extents) > max(1, math.prod(shape) * scale):
        extents[extents.index(max(extents))] = (max(extents) + 1) // 2
    return tuple(extents)


def permuted(x: Any, dims: Shape) -> Any:
    """Return a permuted view of a NumPy, CuPy, JAX or PyTorch array."""
    return x.permute(dims) if hasattr(x, "permute") else x.transpose(dims)


def permute(case: Permutation, scale: float) -> Transform:
    dims = case.dims
    has_batch = dims[0] == 0
    shape = resized(case.shape, scale, 0 if has_batch else case.shape.index(max(case.shape)))
    peers = copies_of(lambda x: permuted(x, dims))
    peers["opencv"] = opencv.permute_idioms(shape, dims, np.dtype(case.dtype).itemsize)
    return Transform(
        shape,
        case.dtype,
        lambda x, out: jt.permute(x, dims, out=out),
        peers,
        out_shape=tuple(shape[axis] for axis in dims),
        dims=dims,
    )


def allocating(build: Callable[[float], Transform], scale: float) -> Transform:
    """Return a transform in which each side allocates its result."""
    return build(scale)._replace(out_shape=None)


def select(dtype: str, shape: Shape, dim: int, scale: float) -> Transform:
    kept = resized(shape[:dim] + shape[dim + 1 :], scale)
    index = shape[dim] // 2
    key = (slice(None),) * dim + (index,)
    return Transform(
        (*kept[:dim], shape[dim], *kept[dim:]),
        dtype,
        lambda x, out: jt.select(x, dim, index, out=out),
        copies_of(lambda x: x[key]),
        out_shape=kept,
    )


def stepped_slice(dtype: str, shape: Shape, steps: Shape, scale: float) -> Transform:
    shape = resized(shape, scale)
    key = tuple(slice(None, None, step) for step in steps)
    return Transform(
        shape,
        dtype,
        lambda x, out: jt.copy(x[key], out=out),
        copies_of(lambda x: x[key]),
        out_shape=np.broadcast_to(0, shape)[key].shape,
    )


def reversed_rows(dtype: str, shape: Shape, scale: float) -> Transform:
    transform = stepped_slice(dtype, shape, (1, -1), scale)
    # PyTorch has no negative steps, and its flip always allocates.
    return transform._replace(peers={**transform.peers, "torch": [lambda _, x, __: x.flip(1)]})


def reshape_permuted(dtype: str, shape: Shape, dims: Shape, kept: int, scale: float) -> Transform:
    """Flatten a permuted view after its first `kept` axes."""
    shape = resized(shape, scale)
    extents = [shape[axis] for axis in dims]
    flat = (*extents[:kept], math.prod(extents[kept:]))

    def in_one_pass(library: Any, x: Any, out: Any) -> Any:
        out = _empty(library, x, flat) if out is None else out
        out.reshape(x.shape)[...] = x
        return out

    return Transform(
        shape,
        dtype,
        lambda x, out: jt.reshape(x, flat, out=out),
        {"numpy": [in_one_pass], "torch": [in_one_pass]},
        out_shape=flat,
        arrange=lambda x: permuted(x, dims),
    )


def blocked(channels: int, packing: bool, scale: float) -> Transform:
    """NCHW to NCHW16c, or back."""
    n, h, w = resized((32, 56, 56), scale)
    whole, tail = divmod(channels, BLOCK)
    plain, packed = (n, channels, h, w), (n, whole + bool(tail), h, w, BLOCK)

    def by_slices(library: Any, x: Any, out: Any) -> Any:
        out = _empty(library, x, packed if packing else plain) if out is None else out
        planes, blocks = (x, out) if packing else (out, x)
        blocks = permuted(blocks, (0, 1, 4, 2, 3))
        parts = [(planes[:, : whole * BLOCK].reshape(n, whole, BLOCK, h, w), blocks[:, :whole])]
        if tail:
            parts.append((planes[:, whole * BLOCK :], blocks[:, whole, :tail]))
        for source, destination in parts if packing else [part[::-1] for part in parts]:
            destination[...] = source
        if packing and tail:
            blocks[:, whole, tail:] = 0
        return out

    def pack(x: Any, out: Any) -> Any:
        return jt.to_layout(x, "NCHW16c", source="NCHW", out=out)

    def unpack(x: Any, out: Any) -> Any:
        return jt.to_layout(x, "NCHW", source="NCHW16c", sizes={"C": channels}, out=out)

    peers = {name: [by_slices] for name in ("numpy", "torch", "cupy")}
    if packing:
        return Transform(plain, "float32", pack, peers, out_shape=packed)
    return Transform(packed, "float32", unpack, peers, out_shape=plain)


def copies_of(view: Callable[[Any], Any]) -> dict[str, Sequence[Idiom]]:
    """Return each array library's way to make `view(x)` dense."""

    def with_numpy(library: Any, x: Any, out: Any) -> Any:
        if out is None:
            return view(x).copy()
        library.copyto(out, view(x))
        return out

    def with_torch(torch: Any, x: Any, out: Any) -> Any:
        if out is None:
            return view(x).clone(memory_format=torch.contiguous_format)
        return out.copy_(view(x))

    return {
        "numpy": [with_numpy],
        "cupy": [with_numpy],
        "torch": [with_torch],
        "torch.compile": [lambda torch, x, _: with_torch(torch, x, None)],
        "jax": [lambda _, x, __: view(x)],
    }


def _empty(library: Any, x: Any, shape: Shape) -> Any:
    """Return a new array with the dtype and the device of `x`."""
    return x.new_empty(shape) if hasattr(x, "new_empty") else library.empty(shape, x.dtype)
