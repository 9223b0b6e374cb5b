"""Whole jobs, each run by a script of `examples/` with jittensor and again in its plain version.

The inputs and the models' weights are generated, so nothing is downloaded.
"""

import importlib
import itertools
import math
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import jittensor as jt
from jittensor_bench import data
from jittensor_bench.cpu import import_torch
from jittensor_bench.fused import ROUNDING
from jittensor_bench.measure import OURS, PLAIN, Result
from jittensor_bench.numba_jobs import import_numba
from jittensor_bench.timing import Action, wait_until_idle, wall_clock

SETUP = "setup"
"""Stands for a contender among a result's failures, where a job lacks a package or its script."""
MIN_TURNS = 3


class Job(NamedTuple):
    ours: Action
    plain: Action
    arrays: Callable[[Any], Sequence[Any]] = lambda result: [result]
    """Turns what either side returns into the arrays that are compared."""
    tolerance: float = 0

    def agrees(self) -> bool:
        ours = [np.array(x) for x in self.arrays(self.ours())]
        plain = [np.array(x) for x in self.arrays(self.plain())]
        return len(ours) == len(plain) and all(
            (a.shape, a.dtype) == (b.shape, b.dtype) and np.allclose(a, b, 0, self.tolerance)
            for a, b in zip(ours, plain, strict=True)
        )


def measure(examples: Path, scale: float, name: str, _: Sequence[str], budget: float) -> Result:
    """Check a job, and return each side's best time. The sides take turns, as a machine drifts."""
    script, prepare = JOBS[name]
    if not (examples / f"{script}.py").exists():
        reason = f"there is no {examples / script}.py; run this in a clone, or pass --examples"
        return Result(name, failures={SETUP: reason})
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(sys, "path", [str(examples), *sys.path]),
    ):
        try:
            job = prepare(importlib.import_module(script), scale, Path(folder))
        except ImportError as error:
            return Result(name, failures={SETUP: f"it needs the package {error.name}"})
        if not job.agrees():
            return Result(name, failures={OURS: "the result differs from the plain version's"})
        seconds, turns = {OURS: math.inf, PLAIN: math.inf}, 0
        deadline = time.perf_counter() + 2 * budget
        while turns < MIN_TURNS or time.perf_counter() < deadline:
            turns += 1
            for side, call in (OURS, job.ours), (PLAIN, job.plain):
                wait_until_idle()
                seconds[side] = min(seconds[side], wall_clock(call, 1))
    return Result(name, seconds=seconds)


def _count(full: int, scale: float, least: int = 1) -> int:
    return max(least, round(full * scale))


def _climate(script: Any, scale: float, _: Path) -> Job:
    files = script.yearly_files(_count(30, scale))

    def with_numpy() -> Any:
        with mock.patch.object(script, "np", np):
            return script.anomalies(files)

    return Job(partial(script.anomalies, files), with_numpy, list)


def _audio(script: Any, scale: float, folder: Path) -> Job:
    script.write_noise(path := folder / "noise.wav", 180 * scale)
    return Job(partial(script.with_jittensor, path), partial(script.with_numpy, path))


def _volume(script: Any, scale: float, folder: Path) -> Job:
    script.write_scan(path := folder / "scan.nii", _count(256, scale ** (1 / 3), 2))
    return Job(partial(script.with_jittensor, path), partial(script.with_numpy, path))


def _heat_solver(script: Any, scale: float, _: Path) -> Job:
    import_numba()
    start = np.random.default_rng(0).random((_count(2000, scale**0.5, 2),) * 2)
    return Job(partial(script.solve, start, 0.5, 5), partial(script.solve_plainly, start, 0.5, 5))


def _rechunk(script: Any, scale: float, folder: Path) -> Job:
    """The limit is what the plain version holds: a slab as int16, and twice as float32."""
    days, stores = _count(365, scale), itertools.count()
    limit = max(days * 20 * script.LON * (2 + 4 + 4), 2 << 20)
    with script.h5py.File(folder / "maps.h5", "w") as file:
        script.write_maps(file, days)

    def run(reorder: Callable[..., None]) -> Any:
        series = script.new_series(folder / f"{next(stores)}.zarr", days)
        with script.h5py.File(folder / "maps.h5") as file:
            reorder(file["t"], series)
        return series

    def within_the_limit(maps: Any, series: Any) -> None:
        jt.set_memory_limit(limit)
        try:
            script.with_jittensor(maps, series, progress=False)
        finally:
            jt.set_memory_limit(None)

    return Job(partial(run, within_the_limit), partial(run, script.by_slabs))


def _checkpoint(name: str, script: Any, scale: float, folder: Path) -> Job:
    """The file has eight layers and the embedding of a language model of width 768, in bfloat16."""
    torch, form = import_torch(), script.FORMATS[name]
    layer = [(768, 768)] * 4 + [(2048, 768), (2048, 768), (768, 2048)]
    shapes = [(_count(32_000, scale), 768), *layer * round(8 * scale)]
    weights = {
        f"{n}.weight": torch.from_numpy(data.random_array(shape, "float32")).bfloat16()
        for n, shape in enumerate(shapes)
    }
    model, path = folder / "model.safetensors", folder / "converted.safetensors"
    importlib.import_module("safetensors.torch").save_file(weights, model)
    return Job(
        partial(script.convert, model, path, form, form.quantize),
        partial(script.convert, model, path, form, script.WithPytorch(form).quantize),
        lambda _: [np.fromfile(path, np.uint8)],
    )


def _decoded_photographs(script: Any, scale: float, _: Path) -> Job:
    originals = [script.Image.fromarray(getattr(script.data, n)()) for n in script.PHOTOGRAPHS]
    photographs = script.some_sizes(originals, script.SIDE // 3, script.SIDE)

    def run(letterbox: Callable[..., None]) -> Any:
        batch = np.empty((len(photographs), 3, script.SIDE, script.SIDE), np.float32)
        for photograph, out in zip(photographs, batch, strict=True):
            letterbox(photograph, out)
        return batch

    return Job(
        partial(run, script.letterbox), partial(run, script.numpy_letterbox), tolerance=ROUNDING
    )


def _jpegs_to_batch(script: Any, scale: float, _: Path) -> Job:
    run = partial(script.batch, script.jpegs(_count(16, scale)))
    return Job(partial(run, script.crop), partial(run, script.numpy_crop), tolerance=ROUNDING)


def _jpegs_to_patches(script: Any, scale: float, _: Path) -> Job:
    files = script.jpegs(_count(16, scale))
    return Job(
        lambda: [script.patches(file) for file in files],
        lambda: [script.numpy_patches(file) for file in files],
        list,
        ROUNDING,
    )


def _decoding(beams: int, script: Any, scale: float, _: Path) -> Job:
    """The model has the sizes of distilgpt2, and adds 16 tokens to a prompt of 64."""
    torch, width = import_torch(), script.gpt2.WIDTH
    layer = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    shapes = {f"h.{n}.{name}": layer[name] for n in range(_count(6, scale)) for name in layer} | {
        "wte": (_count(50_257, scale, 64), width),
        "wpe": (script.gpt2.CONTEXT, width),
        "ln_f": (width,),
    }
    weights = {}
    for name, shape in shapes.items():
        matrix = torch.from_numpy(data.random_array(shape, "float32"))
        weights[f"{name}.weight"] = matrix.mul_(0.02) if len(shape) == 2 else torch.ones(shape)
        weights[f"{name}.bias"] = torch.zeros(shape[-1])
    ours, plain = (
        partial(script.search, weights, move, list(range(64)), beams, _count(16, scale, 2))
        for move in (script.WITH_JITTENSOR, script.WITH_PYTORCH)
    )
    return Job(ours, plain, list, 1e-3)


def _training(script: Any, scale: float, _: Path) -> Job:
    import_torch()
    ours, plain = (
        partial(script.train, moves, _count(10, scale))
        for moves in (script.WithJittensor(), script.WithPytorch())
    )
    return Job(ours, plain, lambda trained: [trained[1]], 1e-3)


JOBS: dict[str, tuple[str, Callable[[Any, float, Path], Job]]] = {
    "climate_anomalies": ("climate", _climate),
    "wav_to_planar_floats": ("audio", _audio),
    "nifti_to_floats": ("volume", _volume),
    "heat_solver": ("heat_solver", _heat_solver),
    "hdf5_to_zarr": ("rechunk", _rechunk),
    "checkpoint_to_float8": ("gpt2_weights", partial(_checkpoint, "float8")),
    "checkpoint_to_int4": ("gpt2_weights", partial(_checkpoint, "int4")),
    "letterbox_decoded_images": ("batches", _decoded_photographs),
    "jpegs_to_batch": ("jpegs", _jpegs_to_batch),
    "jpegs_to_patches": ("jpegs", _jpegs_to_patches),
    "gpt2_greedy": ("decode", partial(_decoding, 1)),
    "gpt2_beam_search": ("decode", partial(_decoding, 4)),
    "train_small_transformer": ("vision_transformer", _training),
}
"""Each job's script, and what prepares it from that module, the scale and a folder for files."""
