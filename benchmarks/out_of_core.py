"""Times a transposition from one cold file to another, beside NumPy and two copies in order.

Run it under a memory limit that is smaller than the file, for example:

    systemd-run --user --scope -p MemoryMax=1G python benchmarks/out_of_core.py FOLDER
"""

import argparse
import multiprocessing
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import jittensor as jt


def row(number, columns):
    return np.arange(columns, dtype=np.uint32) + np.uint32(number * columns % 2**32)


def evict(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def move(name, source, target, shape):
    if name == "plain copy":
        shutil.copyfile(source, target)
    else:
        x = np.memmap(source, np.uint32, "r", shape=shape)
        out = np.memmap(target, np.uint32, "w+", shape=shape[::-1])
        if name == "mapped copy":
            np.copyto(out.reshape(shape), x)
        elif name == "NumPy":
            np.copyto(out, x.T)
        else:
            jt.permute(x, (1, 0), out=out)
        out.flush()
    evict(target)


def check(target, rows, columns):
    first = np.arange(rows, dtype=np.uint32) * np.uint32(columns)
    with open(target, "rb") as file:
        for column in range(columns):
            if not np.array_equal(np.fromfile(file, np.uint32, rows), first + np.uint32(column)):
                raise SystemExit(f"row {column} of the result is wrong")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="on the disk to measure, with room for two files")
    parser.add_argument("--shape", type=int, nargs=2, default=(30_000, 36_000))
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each contender")
    options = parser.parse_args()
    rows, columns = shape = tuple(options.shape)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        source, target = Path(folder, "source"), Path(folder, "target")
        with open(source, "wb") as file:
            for number in range(rows):
                row(number, columns).tofile(file)
        gigabytes = source.stat().st_size / 1e9
        print(f"{gigabytes:.1f} GB of uint32, {rows} x {columns}")
        for name in ("plain copy", "mapped copy", "jittensor", "NumPy"):
            evict(source)
            target.unlink(missing_ok=True)
            process = multiprocessing.Process(target=move, args=(name, source, target, shape))
            start = time.perf_counter()
            process.start()
            process.join(options.timeout)
            seconds = time.perf_counter() - start
            if process.exitcode != 0:
                process.kill()
                process.join()
                print(f"{name:12} unfinished after {seconds:.0f} s", flush=True)
                continue
            if not name.endswith("copy"):
                check(target, rows, columns)
            print(f"{name:12} {seconds:6.1f} s  {2 * gigabytes / seconds:5.2f} GB/s", flush=True)


if __name__ == "__main__":
    main()
