"""Finds the anomalies of a gridded monthly climate series, as one would write it for NumPy.

The import is the only change. With `import numpy as np` it prints the same checksum.
The temperatures are generated: a yearly cycle, a warming trend and noise, on a 1-degree grid.
"""

import argparse
import zlib

from timing import milliseconds

import jittensor.numpy as np


def yearly_files(years):
    """Return an array for each year as a file holds it: (month, north to south, 0 to 360 east)."""
    rng = np.random.default_rng(0)
    latitude = np.radians(np.linspace(89.5, -89.5, 180))[:, None]
    season = np.sin(np.arange(12) * np.pi / 6)[:, None, None]
    normal = 250 + 50 * np.cos(latitude) + 15 * season * np.sin(latitude)
    return [
        (normal + 0.02 * year + rng.standard_normal((12, 180, 360))).astype(">f4")
        for year in range(years)
    ]


def anomalies(files):
    """Return each cell's series of anomalies, and those of a grid with a halo for a stencil."""
    field = np.concatenate(files)
    field = np.roll(field[:, ::-1], 180, axis=2)  # South to north, and 180 west to 180 east.
    normals = np.reshape(field, (len(files), 12, 180, 360)).mean(axis=0)
    field -= np.tile(normals, (len(files), 1, 1))
    series = np.ascontiguousarray(np.moveaxis(field, 0, -1))
    winters = np.compress(np.arange(len(field)) % 12 < 2, field, axis=0)
    return series, np.pad(winters, ((0, 0), (0, 0), (1, 1)), mode="wrap")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=30)
    files = yearly_files(parser.parse_args().years)
    series, winters = anomalies(files)
    warming = series[..., -12:].mean() - series[..., :12].mean()
    print(f"warming {warming:.2f} K, checksum {zlib.crc32(winters, zlib.crc32(series)):08x}")
    print(f"{milliseconds(lambda: anomalies(files), runs=5):.0f} ms with {np.__name__}")
