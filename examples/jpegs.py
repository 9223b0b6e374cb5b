"""Turns JPEGs into a vision transformer's batch, and into a vision-language model's patches.

Decoding and resizing take most of the time, so jittensor gains little here. Each result is checked
against NumPy's, and both are timed. Needs scikit-image, for its photographs.
"""

import argparse
import io
import itertools

import numpy as np
from batches import GAIN, OFFSET, PHOTOGRAPHS, SIDE, crop, numpy_crop
from PIL import Image
from skimage import data
from timing import compare

import jittensor as jt

PATCH, MERGED, FRAMES = 14, 2, 2
"""The model takes patches in groups of 2x2, and a still image as a video of two equal frames."""
CELL = PATCH * MERGED


def jpegs(count):
    files = []
    for name in itertools.islice(itertools.cycle(PHOTOGRAPHS), count):
        files.append(io.BytesIO())
        Image.fromarray(getattr(data, name)()).save(files[-1], "JPEG", quality=90)
    return [file.getvalue() for file in files]


def batch(files, normalize):
    """Return (image, channel, row, column), where `normalize` fills one image."""
    result = np.empty((len(files), 3, SIDE, SIDE), np.float32)
    for file, out in zip(files, result, strict=True):
        image = Image.open(io.BytesIO(file)).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        normalize(np.asarray(image), out)
    return result


def in_whole_cells(file):
    image = Image.open(io.BytesIO(file))
    return np.asarray(image.resize([round(length / CELL) * CELL for length in image.size]))


def patches(file):
    pattern = "(h m p) (w n q) c -> (h w m n) (c t p q)"
    lengths = {"m": MERGED, "n": MERGED, "p": PATCH, "q": PATCH, "t": FRAMES}
    scaling = {"dtype": "float32", "scale": GAIN, "bias": OFFSET, "scale_dim": -1}
    return jt.repeat(in_whole_cells(file), pattern, **lengths, **scaling)


def numpy_patches(file):
    image = in_whole_cells(file)
    cells = image.reshape(len(image) // CELL, MERGED, PATCH, -1, MERGED, PATCH, 3)
    pixels = cells.transpose(0, 3, 1, 4, 6, 2, 5).reshape(-1, 3, 1, PATCH**2)
    frame = pixels * GAIN[:, None, None]
    frame += OFFSET[:, None, None]
    return frame.repeat(FRAMES, 2).reshape(len(frame), -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=16)
    files = jpegs(parser.parse_args().images)
    compare("to a batch", lambda: batch(files, crop), lambda: batch(files, numpy_crop), 1e-5)
    compare(
        "to patches", lambda: [*map(patches, files)], lambda: [*map(numpy_patches, files)], 1e-5
    )


if __name__ == "__main__":
    main()
