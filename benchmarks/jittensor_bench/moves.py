"""The moves of a model: scatter, ragged batches, shifts, repeats and windows, large and small."""

from typing import Any

import numpy as np

import jittensor as jt
from jittensor_bench.data import Array
from jittensor_bench.draw import Draw
from jittensor_bench.routines import Arguments, Routine
from jittensor_bench.small import CALLS
from jittensor_bench.transforms import resized

FRAME, HOP = 400, 160


def _sized(draw: Draw, *shape: int, dtype: str = "float32") -> Array:
    """Draw an array whose size follows the benchmark's scale."""
    return draw.array(*resized(shape, draw.scaled(10**6) / 10**6), dtype=dtype)


def _padded_tokens(arrays: list[Array]) -> Array:
    batch = np.full((len(arrays), max(map(len, arrays))), 0, arrays[0].dtype)
    for row, tokens in enumerate(arrays):
        batch[row, : len(tokens)] = tokens
    return batch


def _padded_images(library: Any, images: list[Any]) -> Any:
    sizes = map(max, *[image.shape for image in images])
    batch = library.zeros((len(images), *sizes), dtype=library.float32, device=images[0].device)
    for place, image in zip(batch, images, strict=True):
        part = place[: image.shape[0], : image.shape[1]]
        if library is np:
            np.multiply(image, np.float32(1 / 255), out=part)
        else:
            part.copy_(image).mul_(1 / 255)
    return batch


def _slots(draw: Draw, slots: int, count: int, row: tuple[int, ...], dtype: str) -> Arguments:
    pool, rows = draw.arrays([(slots, *row), (count, *row)], dtype)
    return pool, np.random.default_rng(draw.getrandbits(32)).choice(slots, count, False), rows


def _assigned(pool: Array, indices: Array, rows: Array) -> Array:
    pool[indices] = rows
    return pool


def _columns(draw: Draw, x: Array, count: int) -> Arguments:
    return x, np.random.default_rng(draw.getrandbits(32)).integers(0, x.shape[1], (len(x), count))


def _frames(x: Array, size: int, step: int) -> Array:
    count, (stride,) = (len(x) - size) // step + 1, x.strides
    return np.ndarray((count, size), x.dtype, x, 0, (step * stride, stride))


def _small_slots(draw: Draw) -> Arguments:
    slots, width = draw.shape(2)
    return _slots(draw, slots, draw.randint(1, slots), (width,), draw.dtype())


def _small_columns(draw: Draw) -> Arguments:
    x = draw.any_array(2, 2)
    return _columns(draw, x, draw.randint(1, x.shape[1]))


def _small_counts(draw: Draw) -> Arguments:
    x, dim = draw.with_axis(draw.any_array(1, 3))
    return x, draw.indices(x.shape[dim], 4), dim


def _small_frames(draw: Draw) -> Arguments:
    x = draw.any_array(1, 1)
    size = draw.randint(2, min(len(x), 64))
    return x, size, draw.randint(size // 2, size)


def _embedding(count: int) -> Routine:
    """Each call looks up other rows of a large table, so that it finds few of them in cache."""
    return Routine(
        30_000 // count,
        lambda d: (d.array(rows := d.scaled(50_000), 768), d.indices(count, rows)),
        lambda table, indices: jt.index_select(table, 0, indices),
        lambda table, indices: table.take(indices, 0),
        lambda _, table, indices: table.index_select(0, indices),
    )


PAD_TOKENS = Routine(
    100,
    lambda d: (d.arrays([(d.length(10, 501),) for _ in range(32)], "int64"),),
    lambda arrays: jt.pad_stack(arrays),
    _padded_tokens,
    lambda torch, arrays: torch.nn.utils.rnn.pad_sequence(arrays, batch_first=True),
)
INDEX_COPY = Routine(
    100,
    lambda d: _slots(d, d.scaled(4096) + 32, 32, (8, 128), "float16"),
    lambda pool, indices, rows: jt.index_copy(pool, 0, indices, rows),
    _assigned,
    lambda _, pool, indices, rows: pool.index_copy_(0, indices, rows),
    updates=True,
)
ROLL = Routine(
    5,
    lambda d: (_sized(d, 8, 56, 56, 96), (-3, -3), (1, 2)),
    lambda x, shifts, dims: jt.roll(x, shifts, dims),
    lambda x, shifts, dims: np.roll(x, shifts, dims),
    lambda _, x, shifts, dims: x.roll(shifts, dims),
)
TAKE_ALONG = Routine(
    5,
    lambda d: _columns(d, _sized(d, 4096, 1000), 50),
    lambda x, indices: jt.take_along_dim(x, indices, 1),
    lambda x, indices: np.take_along_axis(x, indices, 1),
    lambda _, x, indices: x.gather(1, indices),
)
INTERLEAVE = Routine(
    CALLS,
    lambda d: (x := d.any_array(1, 4), d.randint(2, 4), d.randrange(x.ndim)),
    lambda x, counts, dim: jt.repeat_interleave(x, counts, dim),
    lambda x, counts, dim: x.repeat(counts, dim),
    lambda _, x, counts, dim: x.repeat_interleave(counts, dim),
)

MOVES = {
    "pad_stack_tokens": PAD_TOKENS,
    "pad_stack_images": Routine(
        3,
        lambda d: (
            d.arrays([(d.length(200, 400), d.randrange(200, 400), 3) for _ in range(16)], "uint8"),
        ),
        lambda images: jt.pad_stack(images, dtype="float32", scale=1 / 255),
        lambda images: _padded_images(np, images),
        _padded_images,
        tolerance=1e-6,
    ),
    "index_copy_slots": INDEX_COPY,
    "index_copy_rows": INDEX_COPY._replace(
        calls=2,
        draw=lambda d: _slots(d, 4 * d.scaled(100_000), d.scaled(100_000), (64,), "float32"),
    ),
    **{f"embedding_{count}_rows": _embedding(count) for count in (10, 70, 500)},
    "roll_windows": ROLL,
    "repeat_heads": Routine(
        20,
        lambda d: (d.array(1, 8, d.length(1, 512), 128, dtype="float16"),),
        lambda x: jt.repeat(x, "b h t d -> b (h n) t d", n=4),
        lambda x: x.repeat(4, 1),
        lambda _, x: x[:, :, None].expand(-1, -1, 4, -1, -1).flatten(1, 2),
    ),
    "repeat_upsample": Routine(
        3,
        lambda d: (_sized(d, 64, 128, 128),),
        lambda x: jt.repeat(x, "c h w -> c (h 2) (w 2)"),
        lambda x: x.repeat(2, 2).repeat(2, 1),
        lambda torch, x: torch.nn.functional.interpolate(x[None], scale_factor=2)[0],
    ),
    "unfold_windowed": Routine(
        5,
        lambda d: tuple(d.arrays([(FRAME + d.scaled(480_000 - FRAME),), (FRAME,)])),
        lambda x, w: jt.copy(jt.Tensor(x).unfold(0, FRAME, HOP), scale=w, scale_dim=-1),
        lambda x, w: _frames(x, FRAME, HOP) * w,
        lambda _, x, w: x.unfold(0, FRAME, HOP) * w,
    ),
    "take_along_dim": TAKE_ALONG,
}
SMALL_MOVES = {
    "pad_stack": PAD_TOKENS._replace(
        calls=CALLS,
        draw=lambda d: (d.arrays([d.shape(1, 8) for _ in range(d.randint(2, 8))], d.dtype()),),
    ),
    "index_copy": INDEX_COPY._replace(calls=CALLS, draw=_small_slots),
    "roll": ROLL._replace(
        calls=CALLS, draw=lambda d: (x := d.any_array(1, 4), d.randint(-9, 9), d.randrange(x.ndim))
    ),
    "roll_2d": ROLL._replace(calls=CALLS, draw=lambda d: (d.any_array(), (1, -1), (0, 1))),
    "tile": Routine(
        CALLS,
        lambda d: (x := d.any_array(1, 3), tuple(d.choices([1, 2, 3], k=x.ndim))),
        lambda x, reps: jt.tile(x, reps),
        lambda x, reps: np.tile(x, reps),
        lambda _, x, reps: x.repeat(reps),
    ),
    "repeat": Routine(
        CALLS,
        lambda d: (d.any_array(3, 3),),
        lambda x: jt.repeat(x, "h t d -> (h n) t d", n=4),
        lambda x: x.repeat(4, 0),
        lambda _, x: x[:, None].expand(-1, 4, -1, -1).flatten(0, 1),
    ),
    "repeat_interleave": INTERLEAVE,
    "repeat_each": INTERLEAVE._replace(draw=_small_counts),
    "unfold": Routine(
        CALLS,
        _small_frames,
        lambda x, size, step: jt.unfold(x, 0, size, step),
        lambda x, size, step: _frames(x, size, step).copy(),
        lambda torch, x, size, step: torch.unfold_copy(x, 0, size, step),
    ),
    "take_along_dim": TAKE_ALONG._replace(calls=CALLS, draw=_small_columns),
}
