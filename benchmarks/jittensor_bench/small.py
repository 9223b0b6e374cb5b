"""Every function that copies, on a mix of ranks, axes, dtypes and sizes."""

from functools import partial
from typing import Any

import numpy as np

import jittensor as jt
from jittensor_bench import joins
from jittensor_bench.draw import Draw
from jittensor_bench.programs import PROGRAMS
from jittensor_bench.routines import Arguments, Routine
from jittensor_bench.transforms import permuted

CALLS = 200
BLOCK = 8
TORCH_PAD_MODES = {
    "constant": "constant",
    "edge": "replicate",
    "reflect": "reflect",
    "wrap": "circular",
}


def _shuffled_axes(draw: Draw, rank: int) -> tuple[int, ...]:
    axes = list(range(rank))
    while axes == sorted(axes):
        draw.shuffle(axes)
    return tuple(axes)


def _array_and_order(draw: Draw) -> Arguments:
    x = draw.any_array(2, 5)
    return x, _shuffled_axes(draw, x.ndim)


def _array_and_dtype(draw: Draw) -> Arguments:
    """Draw values that every real dtype holds, since libraries differ on those that overflow."""
    source, target = draw.sample([name for name in draw.dtypes if "complex" not in name], 2)
    return (draw.array(*draw.shape(2), dtype="uint8") >> 1).astype(source), np.dtype(target)


def _array_and_index(draw: Draw) -> Arguments:
    x, dim = draw.with_axis(draw.any_array())
    return x, dim, draw.randrange(x.shape[dim])


def _array_and_indices(draw: Draw) -> Arguments:
    x, dim = draw.with_axis(draw.any_array(1, 3))
    return x, dim, draw.indices(draw.randint(1, x.shape[dim]), x.shape[dim])


def _ragged_inputs(draw: Draw) -> Arguments:
    count, rank = draw.randint(2, 8), draw.randint(1, 3)
    return joins.ragged(draw, draw.shape(rank, count), draw.randrange(rank), count, draw.dtype())


def _equal_inputs(draw: Draw) -> Arguments:
    count, rank = draw.randint(2, 8), draw.randint(1, 3)
    return draw.arrays([draw.shape(rank, count)] * count, draw.dtype()), draw.randint(0, rank)


def _planes_and_borders(draw: Draw) -> Arguments:
    x = draw.any_array(3, 3)
    return x, *(draw.randrange(1, min(5, n)) for n in x.shape[1:] for _ in range(2))


def _channels(draw: Draw, is_padded: bool) -> int:
    return BLOCK * draw.randint(1, 4) - (draw.randrange(1, BLOCK) if is_padded else 0)


def _planes(is_padded: bool, draw: Draw) -> Arguments:
    channels = _channels(draw, is_padded)
    return (draw.array(channels, *draw.shape(2, channels), dtype=draw.dtype()),)


def _blocks(is_padded: bool, draw: Draw) -> Arguments:
    channels = _channels(draw, is_padded)
    shape = (-(-channels // BLOCK), *draw.shape(2, channels), BLOCK)
    return draw.array(*shape, dtype=draw.dtype()), channels


def _as_blocks(x: Any) -> Any:
    return permuted(x.reshape(-1, BLOCK, *x.shape[1:]), (0, 2, 3, 1))


def _to_blocked(is_padded: bool) -> Routine:
    def with_numpy(x: Any) -> Any:
        if missing := -len(x) % BLOCK:
            x = np.pad(x, ((0, missing), (0, 0), (0, 0)))
        return _as_blocks(x).copy()

    def with_torch(torch: Any, x: Any) -> Any:
        if missing := -len(x) % BLOCK:
            x = torch.nn.functional.pad(x, (0, 0, 0, 0, 0, missing))
        return _as_blocks(x).contiguous()

    return Routine(
        CALLS,
        partial(_planes, is_padded),
        lambda x: jt.to_layout(x, "CHW8c", source="CHW"),
        with_numpy,
        with_torch,
    )


def _from_blocked(is_padded: bool) -> Routine:
    return Routine(
        CALLS,
        partial(_blocks, is_padded),
        lambda x, c: jt.to_layout(x, "CHW", source="CHW8c", sizes={"C": c}),
        lambda x, c: x.transpose(0, 3, 1, 2).copy().reshape(-1, *x.shape[1:3])[:c],
        lambda _, x, c: x.permute(0, 3, 1, 2).contiguous().flatten(0, 1)[:c],
    )


def _pad(mode: Any) -> Routine:
    torch_mode = TORCH_PAD_MODES[mode]
    return Routine(
        CALLS,
        _planes_and_borders,
        lambda x, a, b, c, d: jt.pad(x, ((0, 0), (a, b), (c, d)), mode=mode),
        lambda x, a, b, c, d: np.pad(x, ((0, 0), (a, b), (c, d)), mode),
        lambda torch, x, a, b, c, d: torch.nn.functional.pad(x, (c, d, a, b), torch_mode),
    )


_COPY = Routine(
    CALLS,
    lambda d: (d.any_array(1, 4),),
    lambda x: jt.copy(x),
    lambda x: x.copy(),
    lambda _, x: x.clone(),
)

SMALL = {
    "copy": _COPY,
    "copy_stepped": _COPY._replace(draw=lambda d: (d.any_array()[..., :: d.randint(2, 3)],)),
    "convert": Routine(
        CALLS,
        _array_and_dtype,
        lambda x, dtype: jt.copy(x, dtype=dtype),
        lambda x, dtype: x.astype(dtype),
        lambda _, x, dtype: x.to(dtype),
    ),
    "convert_scaled": Routine(
        CALLS,
        lambda d: _array_and_dtype(d)[:1],
        lambda x: jt.copy(x, dtype="float32", scale=0.5, bias=-1),
        lambda x: x.astype(np.float32, copy=False) * 0.5 - 1,
        lambda _, x: x.float() * 0.5 - 1,
    ),
    "convert_transposed": Routine(
        CALLS,
        _array_and_dtype,
        lambda x, dtype: jt.permute(x, (1, 0), dtype=dtype),
        lambda x, dtype: x.T.astype(dtype, "C"),
        lambda torch, x, dtype: x.T.to(dtype, memory_format=torch.contiguous_format),
    ),
    "permute": Routine(
        CALLS,
        _array_and_order,
        lambda x, dims: jt.permute(x, dims),
        lambda x, dims: x.transpose(dims).copy(),
        lambda _, x, dims: x.permute(dims).contiguous(),
    ),
    "select": Routine(
        CALLS,
        _array_and_index,
        lambda x, dim, index: jt.select(x, dim, index),
        lambda x, dim, index: x.take(index, dim),
        lambda _, x, dim, index: x.select(dim, index).clone(),
    ),
    "reshape": Routine(
        CALLS,
        lambda d: (permuted(*_array_and_order(d)),),
        lambda x: jt.reshape(x, (-1,)),
        lambda x: x.reshape(-1),
        lambda _, x: x.reshape(-1),
    ),
    "flip": Routine(
        CALLS,
        lambda d: d.with_axis(d.any_array(1, 4)),
        lambda x, dim: jt.flip(x, dim),
        lambda x, dim: np.flip(x, dim).copy(),
        lambda _, x, dim: x.flip(dim),
    ),
    "to_layout": Routine(
        CALLS,
        lambda d: (d.any_array(4, 4),),
        lambda x: jt.to_layout(x, "NHWC", source="NCHW"),
        lambda x: x.transpose(0, 2, 3, 1).copy(),
        lambda _, x: x.permute(0, 2, 3, 1).contiguous(),
    ),
    "to_blocked": _to_blocked(is_padded=False),
    "to_blocked_padded": _to_blocked(is_padded=True),
    "from_blocked": _from_blocked(is_padded=False),
    "from_blocked_padded": _from_blocked(is_padded=True),
    "rearrange": Routine(
        CALLS,
        lambda d: (d.any_array(4, 4),),
        lambda x: jt.rearrange(x, "b h t d -> b t (h d)"),
        lambda x: x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1),
        lambda _, x: x.transpose(1, 2).flatten(2),
    ),
    "index_select": Routine(
        CALLS,
        _array_and_indices,
        lambda x, dim, indices: jt.index_select(x, dim, indices),
        lambda x, dim, indices: x.take(indices, dim),
        lambda _, x, dim, indices: x.index_select(dim, indices),
    ),
    "concat": joins.concat(CALLS, _ragged_inputs),
    "stack": joins.stack(CALLS, _equal_inputs),
    **{f"pad_{mode}": _pad(mode) for mode in TORCH_PAD_MODES},
    "normalize": PROGRAMS["normalize_crops"]._replace(
        calls=CALLS, draw=lambda d: (d.array(*d.shape(2, 3), 3, dtype="uint8"),)
    ),
}
