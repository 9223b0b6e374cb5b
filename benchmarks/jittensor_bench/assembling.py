"""Gathers, joins, pads, casts and views as transforms. Every side allocates its result."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import jittensor as jt
from jittensor_bench.data import Array
from jittensor_bench.transforms import Idiom, Transform, copies_of
from jittensor_bench.workloads import Shape

OPENCV_DTYPES = ("uint8", "int16", "float32", "float64")
OPENCV_CHANNELS = 4
OPENCV_BORDERS = {
    "constant": "BORDER_CONSTANT",
    "edge": "BORDER_REPLICATE",
    "reflect": "BORDER_REFLECT_101",
}
OPENCV_COLOURS = {
    (3, (2, 1, 0)): "COLOR_BGR2RGB",
    (4, (2, 1, 0)): "COLOR_BGRA2RGB",
    (4, (0, 1, 2)): "COLOR_BGRA2BGR",
    (4, (2, 1, 0, 3)): "COLOR_BGRA2RGBA",
}


def random_indices(shape: Shape, bound: int, dtype: str = "int64") -> Array:
    return np.random.default_rng(0).integers(bound, size=shape).astype(dtype)


def index_select(shape: Shape, dtype: str, dim: int, indices: Array) -> Transform:
    key, own = (slice(None),) * dim, _converted_once(indices)
    peers: dict[str, list[Idiom]] = {
        "numpy": [
            lambda _, x, __: x.take(indices, dim),
            lambda _, x, __: np.ascontiguousarray(x[(*key, indices)]),
        ],
        "torch": [
            lambda torch, x, _: x.index_select(dim, own(torch)),
            lambda torch, x, _: x[(*key, own(torch))].contiguous(),
        ],
    }
    return Transform(shape, dtype, lambda x, _: jt.index_select(x, dim, indices), peers)


def channels(shape: Shape, dtype: str, picks: Sequence[int]) -> Transform:
    """Pick some channels of an image."""
    pairs = [number for place, pick in enumerate(picks) for number in (pick, place)]

    def by_channels(library: Any, x: Any, _: None) -> Any:
        result = library.empty((*shape[:2], len(picks)), dtype=x.dtype)
        for place, pick in enumerate(picks):
            result[..., place] = x[..., pick]
        return result

    def mixed(cv2: Any, x: Any, _: None) -> Any:
        return cv2.mixChannels([x], [np.empty((*shape[:2], len(picks)), dtype)], pairs)[0]

    transform = index_select(shape, dtype, 2, np.array(picks))
    peers = {name: [*idioms, by_channels] for name, idioms in transform.peers.items()}
    peers["opencv"] = [mixed] if dtype in OPENCV_DTYPES else []
    if (code := OPENCV_COLOURS.get((shape[2], tuple(picks)))) and dtype in ("uint8", "float32"):
        peers["opencv"].append(lambda cv2, x, _: cv2.cvtColor(x, getattr(cv2, code)))
    return transform._replace(peers=peers)


def lookup(shape: Shape, dtype: str) -> Transform:
    """Look each byte of an image up in a table."""
    image = random_indices(shape, 256, "uint8")
    own = _converted_once(image)
    peers: dict[str, list[Idiom]] = {
        "numpy": [lambda _, x, __: x.take(image), lambda _, x, __: x[image]],
        # PyTorch takes bytes for a mask.
        "torch": [lambda torch, x, _: x.index_select(0, own(torch).int().ravel()).view(shape)],
        "opencv": [lambda cv2, x, _: cv2.LUT(image, x)] if dtype in OPENCV_DTYPES else [],
    }
    return Transform((256,), dtype, lambda x, _: jt.index_select(x, 0, image), peers)


def take_along(shape: Shape, dtype: str, count: int) -> Transform:
    """Pick `count` items of each row, by indices of its own."""
    indices = random_indices((shape[0], count), shape[1])
    own = _converted_once(indices)
    peers: dict[str, list[Idiom]] = {
        "numpy": [lambda _, x, __: np.take_along_axis(x, indices, 1)],
        "torch": [lambda torch, x, _: x.gather(1, own(torch))],
    }
    return Transform(shape, dtype, lambda x, _: jt.take_along_dim(x, indices, 1), peers)


def concat(shape: Shape, dtype: str, dim: int, lengths: Sequence[int]) -> Transform:
    """Join dense arrays that have `shape`, except for these lengths along `dim`."""
    shapes = [(*shape[:dim], length, *shape[dim + 1 :]) for length in lengths]
    ends = list(itertools.accumulate((int(np.prod(each)) for each in shapes), initial=0))
    peers: dict[str, list[Idiom]] = {
        "numpy": [lambda _, arrays, __: np.concatenate(arrays, dim)],
        "torch": [lambda torch, arrays, _: torch.cat(arrays, dim)],
    }
    if len(shape) == 2 and dtype in OPENCV_DTYPES:
        peers["opencv"] = [lambda cv2, arrays, _: (cv2.hconcat if dim else cv2.vconcat)(arrays)]
    return Transform(
        (ends[-1],),
        dtype,
        lambda arrays, _: jt.concat(arrays, dim),
        peers,
        arrange=lambda x: [
            x[a:b].reshape(s) for a, b, s in zip(ends, ends[1:], shapes, strict=False)
        ],
    )


def stack(shape: Shape, dtype: str, dim: int, count: int) -> Transform:
    idioms: list[Idiom] = [lambda library, arrays, _: library.stack(arrays, dim)]
    peers = {"numpy": idioms, "torch": idioms}
    if len(shape) == dim == 2 and dtype in OPENCV_DTYPES:
        peers["opencv"] = [lambda cv2, arrays, _: cv2.merge(arrays)]
    return Transform(
        (count, *shape), dtype, lambda arrays, _: jt.stack(arrays, dim), peers, arrange=list
    )


def pad(shape: Shape, dtype: str, mode: Any, border: Shape, channels_last: bool) -> Transform:
    """Pad a three-dimensional image above, below, to the left and to the right."""
    sides = (border[:2], border[2:])
    widths: Any = (*sides, (0, 0)) if channels_last else ((0, 0), *sides)

    def with_torch(torch: Any, x: Any, _: None) -> Any:
        padded, around = torch.nn.functional.pad, (*border[2:], *border[:2])
        if mode == "constant":
            return padded(x, (0, 0, *around) if channels_last else around)
        name = "replicate" if mode == "edge" else mode
        if not channels_last:
            return padded(x, around, name)
        return padded(x[None].permute(0, 3, 1, 2), around, name)[0].permute(1, 2, 0).contiguous()

    def with_opencv(cv2: Any, x: Any, _: None) -> Any:
        return cv2.copyMakeBorder(x, *border, getattr(cv2, OPENCV_BORDERS[mode]))

    is_image = channels_last and 1 < shape[2] <= OPENCV_CHANNELS and dtype in OPENCV_DTYPES
    peers: dict[str, list[Idiom]] = {
        "numpy": [lambda numpy, x, _: numpy.pad(x, widths, mode)],
        "torch": [with_torch],
        "opencv": [with_opencv] if is_image else [],
    }
    return Transform(shape, dtype, lambda x, _: jt.pad(x, widths, mode=mode), peers)


def cast(shape: Shape, dtype: str, wanted: str, view: Callable[[Any], Any]) -> Transform:
    def with_torch(torch: Any, x: Any, _: None) -> Any:
        return x.to(getattr(torch, wanted), memory_format=torch.contiguous_format)

    peers: dict[str, list[Idiom]] = {
        "numpy": [lambda _, x, __: x.astype(wanted, order="C")],
        "torch": [with_torch],
    }
    return Transform(shape, dtype, lambda x, _: jt.copy(x, dtype=wanted), peers, arrange=view)


def sliced(shape: Shape, dtype: str, key: tuple[slice, ...]) -> Transform:
    return Transform(
        shape, dtype, lambda x, _: jt.copy(x), copies_of(lambda x: x), arrange=lambda x: x[key]
    )


def flip(shape: Shape, dtype: str, dim: int) -> Transform:
    peers: dict[str, list[Idiom]] = {
        "numpy": [lambda _, x, __: np.flip(x, dim).copy()],
        "torch": [lambda _, x, __: x.flip(dim)],
    }
    is_image = len(shape) == 2 or 1 < shape[2] <= OPENCV_CHANNELS
    if is_image and dim < 2 and dtype in OPENCV_DTYPES:
        peers["opencv"] = [lambda cv2, x, _: cv2.flip(x, dim)]
    return Transform(shape, dtype, lambda x, _: jt.flip(x, dim), peers)


def broadcast(shape: Shape, dtype: str, dim: int) -> Transform:
    """Make dense a view of `shape` that repeats its items along `dim`."""
    count, key = shape[dim], (slice(None),) * dim

    def repeated(x: Any) -> Any:
        return x.expand(shape) if hasattr(x, "expand") else np.broadcast_to(x, shape)

    def stacked(library: Any, x: Any, _: None) -> Any:
        return library.stack([x[(*key, 0)]] * count, dim)

    copies = copies_of(lambda x: x)
    peers = {name: [*copies[name], stacked] for name in ("numpy", "torch")}
    if len(shape) == 3 and dim == 2 and count <= OPENCV_CHANNELS and dtype in OPENCV_DTYPES:
        peers["opencv"] = [lambda cv2, x, _: cv2.merge([x[..., 0]] * count)]
        if count == 3 and dtype in ("uint8", "float32"):
            peers["opencv"].append(lambda cv2, x, _: cv2.cvtColor(x[..., 0], cv2.COLOR_GRAY2RGB))
    own = (*shape[:dim], 1, *shape[dim + 1 :])
    return Transform(own, dtype, lambda x, _: jt.copy(x), peers, arrange=repeated)


def _converted_once(indices: Array) -> Callable[[Any], Any]:
    return functools.cache(lambda torch: torch.from_numpy(indices))
