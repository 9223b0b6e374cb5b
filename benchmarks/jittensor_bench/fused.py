"""Transforms that take peers several passes. Every side allocates its result."""

from typing import Any

import numpy as np

import jittensor as jt
from jittensor._annotations import Mode
from jittensor_bench.transforms import Transform, permuted, resized

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
GAIN = 1 / (255 * STD)
PATCH = 14
ROUNDING = 1e-5  # How far apart two orders of float32 arithmetic may end.


def normalize(scale: float) -> Transform:
    """A BGR frame to normalised RGB NCHW."""
    h, w = resized((1080, 1920), scale)

    def by_planes(library: Any, x: Any, _: None) -> Any:
        result = library.empty((1, 3, h, w), dtype=library.float32)
        for channel, plane in enumerate(result[0]):
            plane[...] = x[..., 2 - channel]
            plane *= float(GAIN[channel])
            plane -= float(MEAN[channel] / STD[channel])
        return result

    def blob(cv2: Any, x: Any, _: None) -> Any:
        params = cv2.dnn.Image2BlobParams(GAIN.tolist(), (w, h), (255 * MEAN).tolist(), True)
        return cv2.dnn.blobFromImageWithParams(x, params)

    return Transform(
        (h, w, 3),
        "uint8",
        lambda x, _: jt.normalize(x, "NCHW", source="HWC", mean=MEAN, std=STD, swap_rb=True),
        {"numpy": [by_planes], "torch": [by_planes], "opencv": [blob]},
        tolerance=ROUNDING,
    )


def flip_channels(scale: float) -> Transform:
    def by_channels(library: Any, x: Any, _: None) -> Any:
        result = library.empty_like(x)
        for channel in range(3):
            result[..., channel] = x[..., 2 - channel]
        return result

    peers = {
        "numpy": [by_channels],
        "torch": [by_channels, lambda _, x, __: x.flip(-1)],
        "opencv": [lambda cv2, x, _: cv2.cvtColor(x, cv2.COLOR_BGR2RGB)],
    }
    return Transform(
        (*resized((1080, 1920), scale), 3), "uint8", lambda x, _: jt.flip(x, -1), peers
    )


def transpose_to_half(scale: float) -> Transform:
    return Transform(
        resized((4096, 4096), scale),
        "float32",
        lambda x, _: jt.permute(x, (1, 0), dtype="float16"),
        {
            "numpy": [lambda _, x, __: x.T.astype(np.float16, order="C")],
            "torch": [
                lambda torch, x, _: x.T.to(torch.float16, memory_format=torch.contiguous_format),
                lambda _, x, __: x.half().T.contiguous(),
            ],
        },
    )


def patchify(scale: float) -> Transform:
    """Images to a vision transformer's tokens, scaled per channel."""
    n, h, w = resized((8, 146, 146), scale)
    pattern = "n (h p) (w q) c -> n (h w) (p q c)"
    gains = np.tile(GAIN, PATCH * PATCH)

    def convert_then_scale(library: Any, x: Any, _: None) -> Any:
        patches = permuted(x.reshape(n, h, PATCH, w, PATCH, 3), (0, 1, 3, 2, 4, 5))
        result = library.empty((n, h * w, len(gains)), dtype=library.float32)
        result.reshape(patches.shape)[...] = patches
        result *= library.asarray(gains)
        return result

    return Transform(
        (n, h * PATCH, w * PATCH, 3),
        "uint8",
        lambda x, _: jt.rearrange(
            x, pattern, p=PATCH, q=PATCH, dtype="float32", scale=GAIN, scale_dim=-1
        ),
        {"numpy": [convert_then_scale], "torch": [convert_then_scale]},
        tolerance=ROUNDING,
    )


def gather_rows(scale: float) -> Transform:
    (rows,), (count,) = resized((50000,), scale), resized((8192,), scale)
    indices = np.random.default_rng(0).integers(rows, size=count)
    return Transform(
        (rows, 768),
        "float32",
        lambda x, _: jt.index_select(x, 0, indices),
        {
            "numpy": [lambda _, x, __: x.take(indices, 0), lambda _, x, __: x[indices]],
            "torch": [lambda torch, x, _: x.index_select(0, torch.from_numpy(indices))],
        },
    )


def stack_images(scale: float) -> Transform:
    n, h, w = resized((256, 224, 224), scale)
    stack = [lambda library, images, _: library.stack(images)]
    return Transform(
        (n, 3, h, w),
        "float32",
        lambda images, _: jt.stack(images),
        {"numpy": stack, "torch": stack},
        arrange=list,
    )


def pad_maps(mode: Mode, scale: float) -> Transform:
    """One pixel around every feature map, as before a 3x3 convolution."""
    widths = ((0, 0), (0, 0), (1, 1), (1, 1))
    return Transform(
        (*resized((32, 64), scale), 56, 56),
        "float32",
        lambda x, _: jt.pad(x, widths, mode=mode),
        {
            "numpy": [lambda numpy, x, _: numpy.pad(x, widths, mode)],
            "torch": [lambda torch, x, _: torch.nn.functional.pad(x, (1, 1, 1, 1), mode)],
        },
    )


def letterbox(scale: float) -> Transform:
    """Grey bars that make a frame square."""
    h, w = resized((1080, 1920), scale)
    bar, grey = abs(w - h) // 2, 114
    widths = ((bar, bar), (0, 0), (0, 0))

    def border(cv2: Any, x: Any, _: None) -> Any:
        return cv2.copyMakeBorder(x, bar, bar, 0, 0, cv2.BORDER_CONSTANT, value=(grey,) * 3)

    peers = {
        "numpy": [lambda numpy, x, _: numpy.pad(x, widths, constant_values=grey)],
        "torch": [
            lambda torch, x, _: torch.nn.functional.pad(x, (0, 0, 0, 0, bar, bar), value=grey)
        ],
        "opencv": [border],
    }
    return Transform((h, w, 3), "uint8", lambda x, _: jt.pad(x, widths, value=grey), peers)
