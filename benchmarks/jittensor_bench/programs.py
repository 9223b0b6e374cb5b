"""Steps of real programs, whose shapes change at every call. Every side allocates its result."""

from functools import cache
from typing import Any

import numpy as np

import jittensor as jt
from jittensor_bench.draw import Draw
from jittensor_bench.fused import MEAN, ROUNDING, STD
from jittensor_bench.routines import Arguments, Routine

VOCABULARY = 20000
CONTEXT = 512
FULL_SCALE = 2.0**-15


def _cache_and_token(draw: Draw) -> Arguments:
    heads = draw.randrange(2, 17)
    return draw.array(1, heads, draw.length(1, 200), 64), draw.array(1, heads, 1, 64)


def _beams_and_order(draw: Draw) -> Arguments:
    return draw.array(4, draw.randrange(2, 13), draw.length(1, 100), 64), draw.indices(4, 4)


def _table_and_tokens(draw: Draw) -> Arguments:
    rows = draw.scaled(VOCABULARY)
    return draw.array(rows, 64 * draw.randrange(1, 13)), draw.indices(draw.length(1, 128), rows)


def _crop(draw: Draw) -> Arguments:
    frame = draw.array(draw.scaled(720), 1280, 3, dtype="uint8")
    top, left = draw.randrange(draw.scaled(500)), draw.randrange(1000)
    return (frame[top : top + draw.length(16, 200), left : left + draw.randrange(16, 200)],)


@cache
def _statistics(torch: Any, device: Any) -> list[Any]:
    return [torch.from_numpy(each[:, None, None]).to(device) for each in (MEAN, STD)]


def _normalized_by_torch(torch: Any, x: Any) -> Any:
    mean, std = _statistics(torch, x.device)
    return (x.permute(2, 0, 1).contiguous() / 255 - mean) / std


PROGRAMS = {
    "append_to_kv_cache": Routine(
        200,
        _cache_and_token,
        lambda cache, new: jt.concat([cache, new], 2),
        lambda cache, new: np.concatenate([cache, new], 2),
        lambda torch, cache, new: torch.cat([cache, new], 2),
    ),
    "split_heads": Routine(
        200,
        lambda d: (d.array(d.randrange(1, 5), d.length(1, 64), d.randrange(2, 17), 64),),
        lambda x: jt.permute(x, (0, 2, 1, 3)),
        lambda x: x.transpose(0, 2, 1, 3).copy(),
        lambda torch, x: x.permute(0, 2, 1, 3).clone(memory_format=torch.contiguous_format),
    ),
    "reorder_beams": Routine(
        200,
        _beams_and_order,
        lambda x, order: jt.index_select(x, 0, order),
        lambda x, order: np.take(x, order, 0),
        lambda torch, x, order: torch.index_select(x, 0, order),
    ),
    "look_up_embeddings": Routine(
        200,
        _table_and_tokens,
        lambda table, ids: jt.index_select(table, 0, ids),
        lambda table, ids: np.take(table, ids, 0),
        lambda torch, table, ids: torch.index_select(table, 0, ids),
    ),
    "select_a_step": Routine(
        300,
        lambda d: (d.array(d.length(1, 17), d.randrange(2, 200), 256),),
        lambda x: jt.select(x, 1, -1),
        lambda x: x[:, -1].copy(),
        lambda _, x: x.select(1, -1).clone(),
    ),
    "flatten_a_strided_view": Routine(
        200,
        lambda d: (d.array(d.length(2, 40), d.randrange(2, 40), 32).transpose(1, 0, 2),),
        lambda x: jt.reshape(x, (-1, 32)),
        lambda x: x.reshape(-1, 32),
        lambda _, x: x.reshape(-1, 32),
    ),
    "join_ragged_vectors": Routine(
        3,
        lambda d: ([d.array(d.randrange(1, 200)) for _ in range(d.scaled(4000))],),
        lambda vectors: jt.concat(vectors),
        lambda vectors: np.concatenate(vectors),
        lambda torch, vectors: torch.cat(vectors),
    ),
    "stack_a_batch": Routine(
        100,
        lambda d: ([d.array(32 * d.randrange(1, 17))] * d.length(2, 65),),
        lambda samples: jt.stack(samples),
        lambda samples: np.stack(samples),
        lambda torch, samples: torch.stack(samples),
    ),
    "pad_tokens": Routine(
        200,
        lambda d: (d.array(d.length(1, 9), d.randrange(1, CONTEXT), dtype="int64"),),
        lambda x: jt.pad(x, ((0, 0), (0, CONTEXT - x.shape[1]))),
        lambda x: np.pad(x, ((0, 0), (0, CONTEXT - x.shape[1]))),
        lambda torch, x: torch.nn.functional.pad(x, (0, CONTEXT - x.shape[1])),
    ),
    "normalize_crops": Routine(
        100,
        _crop,
        lambda x: jt.normalize(x, "CHW", source="HWC", mean=MEAN, std=STD),
        lambda x: (
            (x.transpose(2, 0, 1).astype("f4", "C") / 255 - MEAN[:, None, None])
            / STD[:, None, None]
        ),
        _normalized_by_torch,
        ROUNDING,
    ),
    "photographs_to_chw": Routine(
        60,
        lambda d: (d.array(d.length(200, 700), d.randrange(200, 700), 3, dtype="uint8"),),
        lambda x: jt.permute(x, (2, 0, 1)),
        lambda x: x.transpose(2, 0, 1).copy(),
        lambda _, x: x.permute(2, 0, 1).contiguous(),
    ),
    "split_audio_chunks": Routine(
        200,
        lambda d: (d.array(d.length(256, 4096), 2, dtype="int16"),),
        lambda x: jt.permute(x, (1, 0), dtype="float32", scale=FULL_SCALE),
        lambda x: x.T.astype("f4", "C") * np.float32(FULL_SCALE),
        lambda _, x: x.T.contiguous() * FULL_SCALE,
    ),
    "transpose_small_matrices": Routine(
        300,
        lambda d: (d.array(d.length(2, 130), d.randrange(2, 130)),),
        lambda x: jt.permute(x, (1, 0)),
        lambda x: x.T.copy(),
        lambda _, x: x.T.contiguous(),
    ),
    "rearrange_patches": Routine(
        100,
        lambda d: (d.array(3, 8 * d.length(1, 20), 8 * d.randrange(1, 20)),),
        lambda x: jt.rearrange(x, "c (h p) (w q) -> (h w) (p q c)", p=8, q=8),
        lambda x: x.reshape(3, x.shape[1] // 8, 8, -1, 8).transpose(1, 3, 2, 4, 0).reshape(-1, 192),
        lambda _, x: (
            x.reshape(3, x.shape[1] // 8, 8, -1, 8).permute(1, 3, 2, 4, 0).reshape(-1, 192)
        ),
    ),
}
