"""Crops or letterboxes photographs of many sizes into a normalised batch, each in one pass.

Every batch brings new sizes. Each is checked against NumPy's, and both are timed.
Needs scikit-image, for its photographs.
"""

import argparse
import random
import statistics
import time

import numpy as np
from PIL import Image
from skimage import data

import jittensor as jt

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry")
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
GAIN, OFFSET = 1 / (255 * STD), -MEAN / STD
SIDE, BATCH, GREY = 224, 16, 114
BORDER = (GREY * GAIN + OFFSET)[:, None, None]


def centre(photograph: np.ndarray) -> np.ndarray:
    top, left = ((length - SIDE) // 2 for length in photograph.shape[:2])
    return photograph[top : top + SIDE, left : left + SIDE]


def bars(photograph: np.ndarray) -> list[tuple[int, int]]:
    return [((SIDE - length) // 2, (SIDE - length + 1) // 2) for length in photograph.shape[:2]]


def crop(photograph: np.ndarray, out: np.ndarray) -> None:
    jt.normalize(centre(photograph), "CHW", source="HWC", mean=MEAN, std=STD, out=out)


def letterbox(photograph: np.ndarray, out: np.ndarray) -> None:
    planes, widths = photograph.transpose(2, 0, 1), [(0, 0), *bars(photograph)]
    jt.pad(planes, widths, value=BORDER, scale=GAIN, bias=OFFSET, scale_dim=0, out=out)


def numpy_crop(photograph: np.ndarray, out: np.ndarray) -> None:
    out[...] = centre(photograph).transpose(2, 0, 1)
    out *= GAIN[:, None, None]
    out += OFFSET[:, None, None]


def numpy_letterbox(photograph: np.ndarray, out: np.ndarray) -> None:
    numpy_crop(np.pad(photograph, [*bars(photograph), (0, 0)], constant_values=GREY), out)


def some_sizes(originals: list[Image.Image], low: int, high: int) -> list[np.ndarray]:
    """Return a batch of uint8 HWC photographs, with sides from `low` to `high`."""
    return [
        np.asarray(image.resize((random.randint(low, high), random.randint(low, high))))
        for image in random.choices(originals, k=BATCH)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=int, default=15, help="how many to time (default: 15)")
    options = parser.parse_args()
    if options.batches < 1:
        parser.error("--batches must be at least 1")
    random.seed(0)
    originals = [Image.fromarray(getattr(data, name)()) for name in PHOTOGRAPHS]
    batches = np.ones((2, BATCH, 3, SIDE, SIDE), np.float32)

    for ways, sides in [
        ((crop, numpy_crop), (SIDE, 3 * SIDE)),
        ((letterbox, numpy_letterbox), (SIDE // 3, SIDE)),
    ]:
        times = {way: [] for way in ways}
        for _ in range(options.batches):
            photographs = some_sizes(originals, *sides)
            for way, batch in zip(ways, batches, strict=True):
                start = time.perf_counter()
                for photograph, out in zip(photographs, batch, strict=True):
                    way(photograph, out)
                times[way].append(1000 * (time.perf_counter() - start))
            np.testing.assert_allclose(*batches, atol=1e-5)
        # The median leaves out the first batch, which loads the kernels.
        fast, slow = map(statistics.median, times.values())
        print(
            f"{ways[0].__name__} {BATCH} photographs: jittensor {fast:.2f} ms, "
            f"NumPy {slow:.2f} ms, {slow / fast:.1f}x, same result"
        )


if __name__ == "__main__":
    main()
