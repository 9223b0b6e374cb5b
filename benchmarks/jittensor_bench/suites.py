"""Every benchmark case, by suite. `bench` and asv both read this."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jittensor_bench import (
    autograd,
    busy,
    cpu,
    cuda,
    formats,
    fused,
    in_place,
    jobs,
    latency,
    mixed,
    numba_jobs,
    numpy_module,
    routines,
    service,
    transforms,
    weights,
    workloads,
)
from jittensor_bench.joins import JOINS
from jittensor_bench.measure import Case, Result, measure
from jittensor_bench.moves import MOVES, SMALL_MOVES
from jittensor_bench.programs import PROGRAMS
from jittensor_bench.report import JobTable, PairedTable, RateTable, StallTable, TimeTable
from jittensor_bench.small import SMALL
from jittensor_bench.timing import Trial
from jittensor_bench.transforms import Transform
from jittensor_bench.workloads import Permutation

Transforms = dict[str, Callable[[float], Transform]]
"""Transforms by name, each built from the factor that scales its size."""


ARRAY_LIBRARIES = ("numpy", "torch")
GENERAL_PEERS = (*ARRAY_LIBRARIES, "onnxruntime", "jax", "opencv", "torch.compile", "cupy")


class Suite(NamedTuple):
    purpose: str
    table: type[TimeTable] = RateTable
    peers: Sequence[str] = GENERAL_PEERS
    """The only peers that can take part."""


class Settings(NamedTuple):
    """What the command line can change about the cases."""

    device: str = "cpu"
    scale: float = 1
    seed: int = 0
    allocates: bool = False
    """Whether a case that would write into an array makes a new one instead."""
    reads: bool = False
    """Whether the time of a copy includes reading its whole result straight afterwards."""
    own_copy: bool = False
    """Whether the plain copy may be `jt.copy`, which is a harder yardstick than `np.copyto`."""
    examples: Path = Path("examples")


SUITES = {
    "jobs": Suite("whole jobs from examples/, beside the best plain version", JobTable, ()),
    "everyday": Suite("permutes from vision, language, audio and volume work"),
    "map": Suite("2-D transposes of 10 KB to 1 GB, with even and odd sides"),
    "sweep": Suite("random permutes"),
    "ttc57": Suite("the 57 transpositions of the HPTT benchmark"),
    "views": Suite("selects, stepped slices, reshapes of permuted views, and blocked layouts"),
    "fused": Suite("well-known conversions, gathers, stacks and pads, allocating the result"),
    "mixed": Suite("random gathers, joins, pads, casts and views, allocating the result"),
    "weights": Suite(
        "float8, 4-bit and packed weights of 4096x4096, allocating the result or with out=",
        peers=(*ARRAY_LIBRARIES, "gguf"),
    ),
    "in_place": Suite("permutes within the input's own memory", peers=("numpy", "fastremap")),
    "programs": Suite(
        "steps of programs whose shapes change at every call", PairedTable, ARRAY_LIBRARIES
    ),
    "small": Suite(
        "every function, on small changing shapes and several dtypes", PairedTable, ARRAY_LIBRARIES
    ),
    "moves": Suite("scatter, ragged batches, roll, repeats, windows", PairedTable, ARRAY_LIBRARIES),
    "joins": Suite("concat and stack of 10 to 100,000 inputs", PairedTable, ARRAY_LIBRARIES),
    "numpy": Suite("each function of jittensor.numpy, and any index", TimeTable, ("numpy",)),
    "numba": Suite(
        "our calls inside njit, and a user's function fused into a move",
        TimeTable,
        (*ARRAY_LIBRARIES, "numexpr", "numba", "inductor", "jax"),
    ),
    "autograd": Suite("forward and backward passes in eager PyTorch", TimeTable, ("torch",)),
    "calls": Suite("the time of a small call, and of starting a process", TimeTable),
    "busy": Suite(
        "the mean time of a call while other processes keep every core busy", TimeTable, ()
    ),
    "service": Suite(
        "varied calls in a new process; one that takes over 20 ms is a stall",
        StallTable,
        ("numpy",),
    ),
}
ROUTINES = {"programs": PROGRAMS, "small": SMALL | SMALL_MOVES, "joins": JOINS, "moves": MOVES}
CUDA_SUITES = (*ROUTINES, "everyday", "ttc57", "sweep", "views", "weights", "in_place", "calls")

FUSED: Transforms = {
    "normalize_1080p": fused.normalize,
    "flip_channels_1080p": fused.flip_channels,
    "transpose_to_f16": fused.transpose_to_half,
    "patchify_scaled": fused.patchify,
    "gather_rows": fused.gather_rows,
    "stack_images": fused.stack_images,
    "pad_constant": partial(fused.pad_maps, "constant"),
    "pad_reflect": partial(fused.pad_maps, "reflect"),
    "pad_letterbox": fused.letterbox,
    **mixed.GATHERS,
}
SELECT: Transforms = {
    "first_axis_f32": partial(transforms.select, "float32", (8, 64, 256, 256), 0),
    "middle_axis_f32": partial(transforms.select, "float32", (64, 8, 256, 256), 1),
    "middle_axis_short_rows": partial(transforms.select, "float16", (65536, 16, 64), 1),
    "last_axis_f32": partial(transforms.select, "float32", (64, 256, 256, 8), 3),
    "last_axis_rgb_u8": partial(transforms.select, "uint8", (2160, 3840, 3), 2),
    "last_axis_column": partial(transforms.select, "float32", (131072, 256), 1),
    "every_2nd_pixel_u8": partial(transforms.stepped_slice, "uint8", (2160, 3840, 3), (2, 2)),
    "every_2nd_both_f32": partial(transforms.stepped_slice, "float32", (4096, 4096), (2, 2)),
    "every_3rd_sample_i16": partial(transforms.stepped_slice, "int16", (2, 14400000), (1, 3)),
    "every_2nd_row_f32": partial(transforms.stepped_slice, "float32", (4096, 4096), (2,)),
    "reversed_rows_f32": partial(transforms.reversed_rows, "float32", (2048, 4096)),
}
RESHAPE: Transforms = {
    "merge_heads": partial(
        transforms.reshape_permuted, "float16", (8, 16, 1024, 64), (0, 2, 1, 3), 2
    ),
    "flatten_nhwc": partial(
        transforms.reshape_permuted, "float32", (32, 64, 56, 56), (0, 2, 3, 1), 1
    ),
    "filters_to_rows": partial(
        transforms.reshape_permuted, "float32", (512, 512, 3, 3), (0, 2, 3, 1), 1
    ),
    "flatten_transposed": partial(transforms.reshape_permuted, "float32", (3001, 2003), (1, 0), 0),
}
BLOCKED: Transforms = {
    f"{'to' if packing else 'from'}_nchw16c_{channels}": partial(
        transforms.blocked, channels, packing
    )
    for channels in (64, 50)
    for packing in (True, False)
}


def cases(suite: str, settings: Settings) -> dict[str, Case]:
    """Return a suite's cases by name."""
    device, scale, seed = settings.device, settings.scale, settings.seed
    if suite not in SUITES:
        raise ValueError(f"unknown suite {suite!r}; choose from {', '.join(SUITES)}")
    if device == "cuda" and suite not in CUDA_SUITES:
        raise ValueError(f"suite {suite!r} does not run on CUDA; {', '.join(CUDA_SUITES)} do")
    if device == "cuda" and (settings.reads or settings.own_copy):
        raise ValueError("--read and --own-copy are for the CPU")
    if suite in ROUTINES:
        place = cuda.PLACE if device == "cuda" else routines.HOST
        return {
            name: partial(routines.measure, routine, scale, seed, place=place)
            for name, routine in ROUTINES[suite].items()
        }
    if suite == "jobs":
        return dict.fromkeys(jobs.JOBS, partial(jobs.measure, settings.examples, scale))
    if suite == "busy":
        return {"normalize_224": partial(busy.measure, scale)}
    if suite == "service":
        return dict.fromkeys(service.LOADS, partial(service.measure, scale, seed))
    return {name: partial(_measure, prepare) for name, prepare in trials(suite, settings).items()}


def trials(suite: str, settings: Settings) -> dict[str, Callable[[], Trial]]:
    """Return the cases of a suite that repeats one call. Each makes its data when it is called."""
    device, scale = settings.device, settings.scale
    if suite == "in_place":
        place = cuda.PLACE if device == "cuda" else routines.HOST
        return {
            name: partial(in_place.trial, *array, scale, place)
            for name, array in in_place.REVERSALS.items()
        }
    if device == "cuda":
        if suite == "weights":
            return {
                name: partial(cuda.recoding, make, scale) for name, make in weights.WEIGHTS.items()
            }
        if suite == "calls":
            return {"planned_call_on_host": cuda.planned_call}
        return {
            name: partial(cuda.trial, transform, scale)
            for name, transform in _transforms(suite, settings).items()
        }
    if suite == "calls":
        return {name: partial(latency.repeated, call) for name, call in latency.TINY.items()} | {
            "permute_3x4x5_unseen": partial(latency.unseen, latency.restrided_arrays),
            "permute_new_shape": partial(latency.unseen, latency.reshaped_arrays),
            "startup_import": latency.import_only,
            "startup_one_permute": partial(latency.first_permute, scale),
        }
    if suite == "numpy":
        return numpy_module.trials(scale)
    if suite == "numba":
        return {name: partial(make, scale) for name, make in numba_jobs.CASES.items()}
    if suite == "autograd":
        return {
            name: partial(autograd.trial, layer, scale) for name, layer in autograd.LAYERS.items()
        }
    if suite == "weights":
        return {
            name + suffix: partial(weights.trial, make, not suffix, scale)
            for suffix in ("", "_out")
            for name, make in weights.WEIGHTS.items()
        } | {name: partial(weights.trial, make, True, scale) for name, make in formats.cases()}
    return {
        name: partial(cpu.trial, transform, scale, settings.reads, settings.own_copy)
        for name, transform in _transforms(suite, settings).items()
    }


def _measure(
    prepare: Callable[[], Trial], name: str, peers: Sequence[str], budget: float
) -> Result:
    return measure(name, prepare(), peers, budget)


def _transforms(suite: str, settings: Settings) -> Transforms:
    found = {
        "everyday": _permutes(workloads.everyday(settings.seed)),
        "map": _permutes(workloads.matrices(settings.seed)),
        "sweep": _permutes(workloads.sweep(settings.seed)),
        "ttc57": _permutes(workloads.TTC57),
        "views": SELECT | RESHAPE | BLOCKED,
        "fused": FUSED,
        "mixed": mixed.sweep(settings.seed),
    }[suite]
    if settings.allocates:
        return {name: partial(transforms.allocating, build) for name, build in found.items()}
    return found


def _permutes(permutations: Iterable[Permutation]) -> Transforms:
    return {case.name: partial(transforms.permute, case) for case in permutations}
