"""Times reorders from one cold file or dataset to another, beside slab loops in NumPy and Dask.

Every contender runs in a process of its own with the same memory to plan for, and its time includes
writing the result to the disk. It needs Linux, h5py, Zarr and Dask:

    python benchmarks/stored_arrays.py FOLDER
"""

import argparse
import contextlib
import functools
import math
import multiprocessing
import os
import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import h5py
import numpy as np
import zarr

import jittensor as jt

LAT, LON = 360, 720
DIMS = (1, 2, 0)
"""From (time, lat, lon) to (lat, lon, time)."""


class Job(NamedTuple):
    format: str
    is_compressed: bool = False
    chunks: tuple | None = None
    new_chunks: tuple | None = None
    """-1 is the whole axis."""


SERIES, CUBES = ((1, LAT, LON), (10, 12, -1)), ((64, 60, 60), (90, 90, 32))
JOBS = {"npy": Job("npy")} | {
    f"{form}{'-compressed' * is_compressed}-{name}": Job(form, is_compressed, *chunks)
    for form in ("hdf5", "zarr")
    for is_compressed in (False, True)
    for name, chunks in (("series", SERIES), ("cubes", CUBES))
}


def field(start, stop):
    """Return time steps with eight random bits a value, which compress to about half."""
    steps = [
        np.random.default_rng(n).integers(0, 256, (LAT, LON), "u1") for n in range(start, stop)
    ]
    return np.stack(steps).astype(np.float32)


@contextlib.contextmanager
def opened(job, path, shape=None, chunks=None, **options):
    """Open an array, or make it if it has a shape."""
    chunks = chunks and tuple(n if c < 0 else min(c, n) for c, n in zip(chunks, shape, strict=True))
    if job.format == "npy":
        yield np.lib.format.open_memmap(path, "w+" if shape else "r", np.float32, shape)
    elif job.format == "hdf5":
        with h5py.File(path, "w" if shape else "r", **options) as file:
            codec = "lzf" if job.is_compressed else None
            if shape:
                file.create_dataset("x", shape, "f4", chunks=chunks, compression=codec)
            yield file["x"]
    elif shape:
        codec = zarr.codecs.BloscCodec(cname="lz4") if job.is_compressed else None
        yield zarr.create_array(path, shape=shape, dtype="f4", chunks=chunks, compressors=codec)
    else:
        yield zarr.open_array(path, mode="r")


def evict(path):
    os.sync()
    for each in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
        with open(each, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def slab(x, out, axis, nbytes):
    """Return the thickest slab of an axis of `x` that fits, in whole chunks if it can be."""
    own = getattr(x, "chunks", (1, 1, 1))[axis]
    other = getattr(out, "chunks", (1, 1, 1))[DIMS.index(axis)]
    most = max(nbytes * x.shape[axis] // (4 * math.prod(x.shape)), 1)
    unit = next(n for n in (math.lcm(own, other), other, own, 1) if n <= most)
    return most // unit * unit


def by_slabs(axis, x, out, limit):
    step = slab(x, out, axis, limit // 2)  # The slab and its transposed copy.
    for start in range(0, x.shape[axis], step):
        key = [slice(None)] * 3
        key[axis] = slice(start, start + step)
        out[tuple(key[n] for n in DIMS)] = np.ascontiguousarray(x[tuple(key)].transpose(DIMS))


def with_dask(x, out, limit):
    axis = int(out.chunks[-1] == out.shape[-1])
    chunks = [-1, -1, -1]
    chunks[axis] = slab(x, out, axis, limit // 2 // os.cpu_count())
    lazy = da.from_array(x, tuple(chunks), name=False).transpose(DIMS)
    # Two tasks that write parts of one chunk must take turns.
    da.store(lazy, out, lock=bool(chunks[axis] % out.chunks[DIMS.index(axis)]))


def with_jittensor(x, out, limit):
    jt.set_memory_limit(limit)
    jt.permute(x, DIMS, out=out)


CONTENDERS = {
    "jittensor": with_jittensor,
    "lat-slabs": functools.partial(by_slabs, 1),
    "time-slabs": functools.partial(by_slabs, 0),
    "dask": with_dask,
    "file-copy": None,
}


def status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def run(job, contender, source, target, limit, report):
    jt.permute(np.zeros((300, 90, 90), np.float32), DIMS)
    # Without its cache, HDF5 reads only the part of a plain chunk that a slab needs.
    reads_parts = contender != "jittensor" and job.chunks == SERIES[0] and not job.is_compressed
    options = {"rdcc_nbytes": 0} if reads_parts else {}
    before, start = status("VmRSS"), time.perf_counter()
    if contender == "file-copy":
        shutil.copyfile(source, target)
    else:
        with opened(job, source, **options) as x:
            shape = tuple(x.shape[n] for n in DIMS)
            with opened(job, target, shape, job.new_chunks, **options) as out:
                CONTENDERS[contender](x, out, limit)
    os.sync()
    report.put((time.perf_counter() - start, status("VmHWM") - before))


def check(job, target, steps):
    with opened(job, target) as out:
        corner = out[-15:, -15:]
    for step in range(0, steps, 97):
        if not np.array_equal(corner[..., step], field(step, step + 1)[0, -15:, -15:]):
            raise SystemExit(f"time step {step} of the result is wrong")


def make(job, path, steps):
    draft = path.with_name("draft")
    remove(draft)
    with opened(job, draft, (steps, LAT, LON), job.chunks) as x:
        for start in range(0, steps, 64):
            x[start : start + 64] = field(start, min(start + 64, steps))
    draft.rename(path)


def applies(job, contender):
    if contender == "time-slabs":  # With whole series in a chunk, each slab would rewrite all.
        return job.new_chunks != SERIES[1]
    if contender == "lat-slabs":
        return job.new_chunks != CUBES[1]
    return contender != ("dask" if job.format == "npy" else "file-copy")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="on the disk to measure; sources are kept there")
    parser.add_argument("--steps", type=int, default=2048, help="of 1 MB each")
    parser.add_argument("--limit", default="256MiB")
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=JOBS)
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each contender")
    options = parser.parse_args()
    jt.set_memory_limit(options.limit)
    limit, context = jt.get_memory_limit(), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dask.array", "h5py", "zarr"])
    options.folder.mkdir(parents=True, exist_ok=True)
    print(f"{options.steps * LAT * LON * 4 / 1e9:.1f} GB, with a limit of {options.limit}")
    for name in options.jobs:
        job, target = JOBS[name], options.folder / "result"
        if not (source := options.folder / f"{name}-{options.steps}").exists():
            make(job, source, options.steps)
        for contender in [each for each in options.contenders if applies(job, each)]:
            remove(target)
            evict(source)
            report = context.SimpleQueue()
            process = context.Process(
                target=run, args=(job, contender, source, target, limit, report)
            )
            process.start()
            process.join(options.timeout)
            process.kill()
            process.join()
            if report.empty():
                print(f"{name:24} {contender:10} unfinished", flush=True)
                continue
            seconds, peak = report.get()
            if contender != "file-copy":
                check(job, target, options.steps)
            print(f"{name:24} {contender:10} {seconds:6.2f} s {peak >> 20:5} MiB", flush=True)
        remove(target)


if __name__ == "__main__":
    main()
