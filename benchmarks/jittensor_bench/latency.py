"""Cases in which the fixed cost is what counts: small calls, new shapes and start-up."""

import itertools
import random
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import jittensor as jt
from jittensor_bench import data, processes
from jittensor_bench.cpu import import_torch
from jittensor_bench.data import Array
from jittensor_bench.fused import MEAN, ROUNDING, STD
from jittensor_bench.timing import Action, Trial, wall_clock

DIMS = (2, 0, 1)
SHAPE = (3, 4, 5)
SHAPES_PER_SAMPLE = 100
LARGE_PERMUTE = """
import jittensor, numpy
x = numpy.zeros(({side}, {side}), "float32")
x[0, 1] = 1
assert jittensor.permute(x, (1, 0))[1, 0] == 1
"""


class TinyAction(NamedTuple):
    """A call on one (3, 4, 5) array. Each field binds its side's input before the clock starts."""

    ours: Callable[[Array], Action]
    numpy: Callable[[Array], Action] = lambda x: lambda: x.transpose(DIMS).copy()
    torch: Callable[[Any], Action] = lambda x: lambda: x.permute(DIMS).contiguous()
    dtype: str = "float32"
    tolerance: float = 0


def _planned(x: Array) -> Action:
    plan = jt.plan(jt.permute, x, DIMS)
    return lambda: plan(x)


def _permute(x: Any) -> Action:
    return lambda: jt.permute(x, DIMS)


def _select(tensor: Any) -> Action:
    return lambda: tensor.select(1, 2)


def _permute_into(x: Array) -> Action:
    out = np.zeros(x.transpose(DIMS).shape, x.dtype)
    return lambda: jt.permute(x, DIMS, out=out)


def _numpy_into(x: Array) -> Action:
    out = np.zeros(x.transpose(DIMS).shape, x.dtype)

    def copy() -> Array:
        out[...] = x.transpose(DIMS)
        return out

    return copy


def _torch_into(x: Any) -> Action:
    out = x.new_zeros(x.permute(DIMS).shape)
    return lambda: out.copy_(x.permute(DIMS))


def _torch_normalize(x: Any) -> Action:
    mean, std = map(import_torch().from_numpy, (MEAN, STD))
    return lambda: (x.permute(1, 2, 0).contiguous() / 255 - mean) / std


def _torch_from_buffer(x: Any) -> Action:
    torch, buffer = import_torch(), x.numpy()
    return lambda: torch.frombuffer(buffer, dtype=torch.float32).view(SHAPE)


TINY = {
    "permute_3x4x5": TinyAction(_permute),
    "planned_permute_3x4x5": TinyAction(_planned),
    "permute_tensor": TinyAction(lambda x: _permute(jt.Tensor(x))),
    "permute_out": TinyAction(_permute_into, _numpy_into, _torch_into),
    "layout_string": TinyAction(lambda x: lambda: jt.to_layout(x, "CHW", source="HWC")),
    "einops_pattern": TinyAction(lambda x: lambda: jt.rearrange(x, "h w c -> c h w")),
    "mean_and_std": TinyAction(
        lambda x: lambda: jt.normalize(x, "HWC", source="CHW", mean=MEAN, std=STD),
        lambda x: lambda: (x.transpose(1, 2, 0).astype("f4", "C") / 255 - MEAN) / STD,
        _torch_normalize,
        "uint8",
        ROUNDING,
    ),
    "zeros": TinyAction(
        lambda _: lambda: jt.zeros(SHAPE, "float32"),
        lambda _: lambda: np.zeros(SHAPE, "float32"),
        lambda x: lambda: x.new_zeros(SHAPE),
    ),
    "from_dlpack": TinyAction(
        lambda x: partial(jt.from_dlpack, x),
        lambda x: partial(np.from_dlpack, x),
        lambda x: partial(import_torch().from_dlpack, x.numpy()),
    ),
    "from_buffer": TinyAction(
        lambda x: lambda: jt.from_buffer(x, SHAPE, "float32"),
        lambda x: lambda: np.frombuffer(x, "float32").reshape(SHAPE),
        _torch_from_buffer,
    ),
    "tensor_select": TinyAction(
        lambda x: _select(jt.Tensor(x)), lambda x: lambda: x[:, 2], _select
    ),
}


def repeated(action: TinyAction) -> Trial:
    x = data.random_array(SHAPE, action.dtype)
    expected = action.numpy(x)().copy()
    return _trial(
        lambda result: data.matches(np.ascontiguousarray(result), expected, action.tolerance),
        jittensor=lambda: action.ours(x),
        numpy=lambda: action.numpy(x),
        torch=lambda: action.torch(import_torch().from_numpy(x)),
    )


def reshaped_arrays() -> list[Array]:
    """Return 32,768 small arrays, each of another shape."""
    extents = range(4, 36)
    values = data.random_array((extents[-1] ** 3,), "float32")
    return [
        values[: a * b * c].reshape(a, b, c) for a, b, c in itertools.product(extents, repeat=3)
    ]


def restrided_arrays() -> list[Array]:
    """Return 32,768 arrays of shape (3, 4, 5), each with other gaps between its rows and planes."""
    values = data.random_array((4096,), "float32")
    return [
        np.ndarray(SHAPE, values.dtype, values, 0, (4 * (4 * row + gap), 4 * row, 4))
        for row, gap in itertools.product(range(5, 133), range(256))
    ]


def unseen(make_arrays: Callable[[], list[Array]]) -> Trial:
    """Each call permutes the next of far more arrays than a cache of plans would hold."""
    arrays = make_arrays()
    random.Random(0).shuffle(arrays)

    def in_turn(inputs: list[Any], permute: Callable[[Any], Any]) -> Action:
        upcoming = itertools.cycle(inputs)
        # These load the few kernels that the rest share, which leaves the call itself to be timed.
        for x in itertools.islice(upcoming, 5 * SHAPES_PER_SAMPLE):
            permute(x)
        return lambda: (x := next(upcoming), permute(x))

    def mean_clock(call: Action, count: int) -> float:
        """Average over many shapes, or the best sample would be that of the easiest one."""
        return wall_clock(call, count * SHAPES_PER_SAMPLE) / SHAPES_PER_SAMPLE

    return _trial(
        lambda pair: np.array_equal(pair[1], np.asarray(pair[0]).transpose(DIMS)),
        jittensor=lambda: in_turn(arrays, lambda x: jt.permute(x, DIMS)),
        numpy=lambda: in_turn(arrays, lambda x: x.transpose(DIMS).copy()),
        torch=lambda: in_turn(
            list(map(import_torch().from_numpy, arrays)), lambda x: x.permute(DIMS).contiguous()
        ),
    )._replace(clock=mean_clock)


def import_only() -> Trial:
    return _process_trial(partial(_python, "import jittensor"), "import numpy")


def first_permute(scale: float) -> Trial:
    """A process that imports, loads its kernels from the disk and permutes once."""
    code = LARGE_PERMUTE.format(side=max(2, round(4096 * scale**0.5)))
    return _process_trial(partial(_python, code), "import numba")


def _trial(is_right: Callable[[Any], bool], **setups: Callable[[], Action]) -> Trial:
    return Trial(
        lambda contender: [setups[contender]()] if contender in setups else [],
        lambda call: is_right(call()),
    )


def _process_trial(ours: Action, baseline: str) -> Trial:
    setups: dict[str, Callable[[], Action]] = {
        "jittensor": lambda: ours,
        baseline: lambda: partial(_python, baseline),
    }
    return _trial(lambda status: status == 0, **setups)._replace(baseline=baseline)


def _python(code: str) -> int:
    return processes.python("-c", code).returncode
