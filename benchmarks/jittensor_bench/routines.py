"""Times passes of calls whose shapes change, beside the same calls in NumPy and PyTorch."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jittensor_bench import data
from jittensor_bench.cpu import import_torch
from jittensor_bench.draw import Draw
from jittensor_bench.measure import OURS, OURS_ON_TORCH, WRONG_RESULT, Result
from jittensor_bench.timing import wait_until_idle

MIN_PASSES = 5

Arguments = tuple[Any, ...]
Sides = dict[str, Callable[..., Any]]
"""The function that each contender calls."""


class Routine(NamedTuple):
    """One step of a program, written for each library. NumPy's defines the right result."""

    calls: int
    """The number of calls in a timed pass."""
    draw: Callable[[Draw], Arguments]
    ours: Callable[..., Any]
    numpy: Callable[..., Any]
    torch: Callable[..., Any]
    """PyTorch's version takes the `torch` module before its arguments."""
    tolerance: float = 0
    updates: bool = False
    """Whether the call writes to its first argument."""

    def own(self, arrays: Arguments) -> Arguments:
        """Return arguments that a call may write to, and leave these as they are."""
        return (arrays[0].copy(), *arrays[1:]) if self.updates else arrays

    def is_right(self, result: Any, arrays: Arguments) -> bool:
        """Say whether a side's result equals NumPy's on these arguments."""
        expected = np.ascontiguousarray(self.numpy(*self.own(arrays)))
        return data.matches(np.asarray(result), expected, self.tolerance)


class Place(NamedTuple):
    """Where the arrays of a routine lie."""

    arrays: Callable[[Any], Any] = lambda calls: calls
    """Turns the NumPy arrays in some calls into those that jittensor gets."""
    tensors: Callable[[Any, Any], Any] = lambda torch, calls: as_tensors(torch, calls)
    fetch: Callable[[Any], Any] = np.asarray
    wait: Callable[[], object] = lambda: None
    """Returns when the calls so far have ended."""


HOST = Place()


def measure(
    routine: Routine,
    scale: float,
    seed: int,
    name: str,
    peers: Sequence[str],
    budget: float,
    place: Place = HOST,
) -> Result:
    """Return each side's least mean time of a call, over passes that each draw new calls."""
    result, draw = Result(name), Draw(seed, scale)
    count = max(2, round(routine.calls * min(scale, 1)))
    on_arrays: Sides = {OURS: routine.ours} | ({"numpy": routine.numpy} if "numpy" in peers else {})
    kinds: list[tuple[Sides, Callable[[Any], Any]]] = [(on_arrays, place.arrays)]
    if "torch" in peers:
        torch = import_torch()
        on_tensors: Sides = {OURS_ON_TORCH: routine.ours, "torch": partial(routine.torch, torch)}
        kinds.append((on_tensors, partial(place.tensors, torch)))

    passes, deadline = 0, time.perf_counter() + budget * sum(len(sides) for sides, _ in kinds)
    while passes < MIN_PASSES or time.perf_counter() < deadline:
        passes += 1
        # Each kind draws its own calls, or jittensor would meet every shape twice.
        for sides, convert in kinds:
            calls = [routine.draw(draw) for _ in range(count)]
            given = convert(calls)
            if place is HOST:  # Brings the inputs into the cache for both sides.
                _mean_seconds(routine.numpy, calls, place)
            for side, function in sides.items():
                wait_until_idle()
                seconds = _mean_seconds(function, given, place)
                result.seconds[side] = min(seconds, result.seconds.get(side, seconds))

    # The check comes last, so that it shows jittensor none of the timed shapes.
    for sides, convert in kinds:
        calls = [routine.draw(draw) for _ in range(count)]
        for side, function in sides.items():
            results = (place.fetch(function(*convert(routine.own(call)))) for call in calls)
            if not all(map(routine.is_right, results, calls)):
                result.failures[side] = WRONG_RESULT
                del result.seconds[side]
    return result


def _mean_seconds(function: Callable[..., Any], calls: Sequence[Arguments], place: Place) -> float:
    place.wait()
    start = time.perf_counter()
    for arguments in calls:
        function(*arguments)
    place.wait()
    return (time.perf_counter() - start) / len(calls)


def as_tensors(torch: Any, value: Any, tensor: Callable[[Any], Any] | None = None) -> Any:
    return converted(value, tensor or torch.from_numpy, lambda dtype: getattr(torch, dtype.name))


def converted(value: Any, array: Callable[[Any], Any], dtype: Callable[[Any], Any]) -> Any:
    """Return arguments with each array and each dtype among them replaced."""
    if isinstance(value, np.ndarray):
        return array(value)
    if isinstance(value, np.dtype):
        return dtype(value)
    if isinstance(value, list | tuple):
        return type(value)(converted(item, array, dtype) for item in value)
    return value
