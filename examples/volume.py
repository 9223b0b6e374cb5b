"""Reads a NIfTI volume into scaled float32 in C order, checked and timed against NumPy.

The file is generated: int16 noise, in the Fortran order of every NIfTI file. Needs nibabel.
"""

import argparse
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from timing import compare

import jittensor as jt


def write_scan(path, side):
    shape = (side, side, side * 11 // 16)
    image = nibabel.Nifti1Image(
        np.random.default_rng(0).integers(4096, size=shape, dtype="i2"), None
    )
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, path)


def with_jittensor(path):
    proxy = nibabel.load(path).dataobj
    return jt.copy(proxy.get_unscaled(), dtype="float32", scale=proxy.slope, bias=proxy.inter)


def with_numpy(path):
    """A slice at a time stays in cache, which is much quicker than to reorder the whole volume."""
    proxy = nibabel.load(path).dataobj
    stored, volume = np.asarray(proxy.get_unscaled()), np.empty(proxy.shape, np.float32)
    for row in range(stored.shape[1]):
        volume[:, row] = stored[:, row].copy(order="F")
    volume *= proxy.slope
    volume += proxy.inter
    return volume


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=256, help="the width of a slice")
    side = parser.parse_args().side
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scan.nii")
        write_scan(path, side)
        compare("NIfTI to scaled floats", lambda: with_jittensor(path), lambda: with_numpy(path))


if __name__ == "__main__":
    main()
