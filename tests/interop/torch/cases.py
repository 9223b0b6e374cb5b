"""Calls of every function on a tensor of shape (batch, 4, 6), for any batch from 2."""

import numpy as np
import torch

import jittensor as jt

SHAPE = (3, 4, 6)
PER_ROW = [0.5, -2.0, 3.0, 0.25]

CASES = {
    "copy": lambda x: jt.copy(x),
    "copy_in_order": lambda x: jt.copy(x, dim_order=(2, 0, 1)),
    "copy_scaled": lambda x: jt.copy(x, scale=0.5, bias=3),
    "permute": lambda x: jt.permute(x, (2, 0, -2)),
    "permute_per_row": lambda x: jt.permute(x, [1, 2, 0], scale=PER_ROW, bias=1, scale_dim=1),
    "flip": lambda x: jt.flip(x, (0, -1)),
    "reshape": lambda x: jt.reshape(x.transpose(1, 2), (x.shape[0], 2, -1)),
    "reshape_keeping": lambda x: jt.reshape(x, (0, -1)),
    "select": lambda x: jt.select(x, 1, -1, scale=2),
    "select_last": lambda x: jt.select(x, 0, x.shape[0] - 1, scale=PER_ROW, scale_dim=-2),
    "index_select": lambda x: jt.index_select(x, 2, [[0, -1], [5, 2]]),
    "index_select_tensor": lambda x: jt.index_select(x, 1, torch.arange(-2, 3), scale=3),
    "index_select_one": lambda x: jt.index_select(x, 1, 2, scale=PER_ROW, scale_dim=1),
    "index_select_ends": lambda x: jt.index_select(x, 0, [0, x.shape[0] - 1]),
    "rearrange": lambda x: jt.rearrange(x, "b (h p) (w q) -> (b h w) (q p)", p=2, q=3),
    "rearrange_by_size": lambda x: jt.rearrange(
        x.flatten(0, 1), "(b h) ... -> h 1 ... b", b=x.shape[0], bias=1
    ),
    "rearrange_list": lambda x: jt.rearrange(
        [x, x * 2], "n b h w -> b (w n) h", scale=[2, 4], scale_dim=0
    ),
    "concat": lambda x: jt.concat([x, x[:, :1] * 2], 1),
    "concat_flat": lambda x: jt.concat([x, x[0]], None, scale=2),
    "concat_per_row": lambda x: jt.concat([x[:, 3:], x[:, :3]], 1, scale=PER_ROW, scale_dim=1),
    "stack": lambda x: jt.stack((x, x * x), -2, bias=PER_ROW, scale_dim=1),
    "pad": lambda x: jt.pad(x, ((0, 1), (2, 0), (1, 1)), value=7, scale=2),
    "pad_colour": lambda x: jt.pad(x, {1: (1, 2)}, value=[1, 2, 3, 4, 5, 6]),
    "pad_edge": lambda x: jt.pad(x, (1, 2), mode="edge"),
    "pad_reflect": lambda x: jt.pad(x, {1: (1, 9), 2: 2}, mode="reflect", scale=2),
    "pad_wrap": lambda x: jt.pad(x, {0: 1, 1: (6, 0)}, mode="wrap"),
    "pad_symmetric": lambda x: jt.pad(x, {1: (-1, 7), 2: (2, -2)}, mode="symmetric"),
    "pad_mirrored": lambda x: jt.pad(x, {1: (3, 1), 2: (-1, 2)}, mode="reflect"),
    "pad_repeated": lambda x: jt.pad(x, {1: (4, 2)}, mode="symmetric", scale=PER_ROW, scale_dim=1),
    "pad_around": lambda x: jt.pad(x, {1: (4, 2), 2: (1, 3)}, mode="wrap"),
    "pad_to_multiple": lambda x: jt.pad(x, {0: (0, -x.shape[0] % 8)}),
    "pad_cropped": lambda x: jt.pad(x, {1: (-1, 2), 2: -2}),
    "pad_stack": lambda x: jt.pad_stack([x[:, 0], x[:, 1, 1:4]], multiple_of=(1, 4), side="center"),
    "pad_stack_to": lambda x: jt.pad_stack([x[0], x[1, 1:]], shape=(5, 6), value=-1.5, scale=2),
    "roll": lambda x: jt.roll(x, (1, -8), (0, 2)),
    "roll_one": lambda x: jt.roll(x, 1, 1, scale=PER_ROW, scale_dim=1),
    "roll_flat": lambda x: jt.roll(x, 7),
    "roll_half": lambda x: jt.roll(x, x.shape[0] // 2, 0),
    "tile": lambda x: jt.tile(x, (2, 1, 1, 3)),
    "repeat": lambda x: jt.repeat(x, "b h w -> h (r b) w 2", r=3),
    "repeat_list": lambda x: jt.repeat([x, -x], "n b h w -> b (h r) w n", r=2),
    "repeat_interleave": lambda x: jt.repeat_interleave(x, 2, 1),
    "repeat_by_size": lambda x: jt.repeat_interleave(x, x.shape[0], 2),
    "repeat_each": lambda x: jt.repeat_interleave(x, [1, 0, 3, 2], 1),
    "unfold": lambda x: jt.unfold(x, 2, 3, 2, scale=2),
    "unfold_apart": lambda x: jt.unfold(x, 2, 2, 3),
    "take_along_dim": lambda x: jt.take_along_dim(x[:, :1], [[[0, -1], [3, 3]]], 2),
    "index_copy": lambda x: jt.index_copy(x.clone(), 1, [2, 0, -2], x[:, 1:], scale=2),
    "index_fill": lambda x: jt.index_copy(x * 2, 2, [[1], [4]], 5),
    "to_layout": lambda x: jt.to_layout(x, "NHWC2c", source="NCW"),
    "to_layout_padded": lambda x: jt.to_layout(
        x, "NWC3c", source="NCW", scale=PER_ROW, bias=1, scale_dim="C"
    ),
    "to_layout_reblocked": lambda x: jt.to_layout(
        x, "CN4c", source="NC6c", sizes={"C": 21}, scale=np.arange(21.0), scale_dim="C"
    ),
    "normalize": lambda x: jt.normalize(
        x,
        "NWC",
        source="NCW",
        mean=PER_ROW,
        std=[1, 2, 4, 8],
        value_range=(0, 2),
        swap_rb=True,
        dtype=x.dtype,
    ),
}


def _weights(x, dtype, **options):
    scale = x.detach()[:, :1, ::3].abs() / 4 + 1
    codes = jt.quantize(x.detach(), dtype, scale=scale, block=(1, 4, 3), **options)
    packed = {"packed": dtype, **options} if options else {}
    return jt.dequantize(codes, scale=scale.round(), block=(1, 4, 3), **packed)


WITHOUT_GRADIENTS = {
    "mask": lambda x: jt.pad(x > 0, 1, value=True),
    "bits": lambda x: jt.unpack(jt.pack(x > 0, 1), "bool", size=5),
    "int8": lambda x: jt.quantize(x.detach(), "int8", scale=0.25, zero_point=3),
    "int4": lambda x: _weights(x, "int4", pack_dim=1),
    "float4": lambda x: _weights(x, "float4_e2m1fn", pack_dim=-1),
    "float8": lambda x: _weights(x, torch.float8_e4m3fn),
}


def sample(batch=3, dtype=torch.float64):
    """Return small whole numbers, on which every case is exact whether or not it fuses."""
    generator = torch.Generator().manual_seed(batch)
    return torch.randint(-60, 60, (batch, *SHAPE[1:]), generator=generator).to(dtype)


def every_case(x):
    return {name: case(x) for name, case in (CASES | WITHOUT_GRADIENTS).items()}


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
