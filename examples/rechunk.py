"""Turns daily maps in HDF5 into time series in Zarr, within a memory limit, and checks the result.

python examples/rechunk.py FOLDER
"""

import argparse
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import zarr

import jittensor as jt

LAT, LON, SCALE = 180, 360, 0.5


def daily_map(day):
    return np.random.default_rng(day).integers(-80, 80, (LAT, LON), np.int16)


def write_maps(file, days):
    maps = file.create_dataset(
        "t", (days, LAT, LON), "i2", chunks=(1, LAT, LON), compression="gzip"
    )
    for day in range(days):
        maps[day] = daily_map(day)
    return maps


def new_series(path, days):
    return zarr.create_array(path, shape=(LAT, LON, days), dtype="f4", chunks=(20, 20, days))


def by_slabs(maps, series, rows=20):
    """The plain version, which decodes every day's chunk again for each slab."""
    for start in range(0, LAT, rows):
        slab = maps[:, start : start + rows].transpose(1, 2, 0)
        series[start : start + rows] = slab * np.float32(SCALE)


def with_jittensor(maps, series, progress=True):
    jt.permute(maps, (1, 2, 0), out=series, scale=SCALE, progress=progress)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="where the files are made, and removed afterwards")
    parser.add_argument("--days", type=int, default=1000)
    parser.add_argument("--limit", default="64MiB")
    options = parser.parse_args()
    days = options.days
    jt.set_memory_limit(options.limit)
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        h5py.File(Path(folder, "maps.h5"), "w") as file,
    ):
        maps = write_maps(file, days)
        for reorder in by_slabs, with_jittensor:
            series = new_series(Path(folder, reorder.__name__), days)
            start = time.perf_counter()
            reorder(maps, series)
            seconds = time.perf_counter() - start
            if not np.array_equal(series[:, :, days - 1], daily_map(days - 1) * SCALE):
                raise SystemExit(f"{reorder.__name__} gave a wrong result")
            print(f"{reorder.__name__:15} {seconds:5.2f} s, same result")


if __name__ == "__main__":
    main()
