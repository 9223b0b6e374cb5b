"""The cache of jobs, and its keys.

Arguments enter a key as their `marshal` bytes, which is quick, takes lists, and tells 1 from 1.0
and True. Only plain values are stored, so anything else misses and is checked in full.
"""

import contextlib
import operator
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jittensor._calls.job import Job
from jittensor._checks import MAX_RANK, brief, is_sequence, per_axis
from jittensor._geometry.layout import Layout

MARSHAL_VERSION = 2
"""Later versions write equal values differently, depending on their reference counts."""

_PLAIN = frozenset({int, float, bool, str, type(None)})
_MAX_DEPTH = 4


class JobCache:
    """Starts afresh when full. It takes no lock, so neither threads nor a fork can block it."""

    def __init__(self, capacity: int) -> None:
        self.jobs: dict[Hashable, Job] = {}
        self._capacity = capacity
        self._weight = 0

    def add(self, key: Hashable, job: Job) -> None:
        weight = 1 + job.size // 8
        if self._weight + weight > self._capacity:
            self.jobs.clear()
            self._weight = 0
        self._weight += weight
        self.jobs[key] = job


def plain(value: Any, depth: int = 0) -> Any:
    """Return a copy of an argument that is made of Python's own numbers, strings and containers."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.integer) and value.dtype.kind != "m":
        return int(value)
    if type(value) is np.ndarray and value.dtype.kind in "iu" and value.size <= MAX_RANK:
        return value.tolist()
    if depth <= _MAX_DEPTH:
        if isinstance(value, Mapping):
            return dict(plain(value.items(), depth))
        if isinstance(value, str):
            return str.__str__(value)  # An enum's own `str` gives its name.
        if isinstance(value, Layout):
            return str(value)
        if isinstance(value, np.bool_ | np.floating):
            return value.item()
        if is_sequence(value) and not isinstance(value, bytes | bytearray):
            entries = [plain(entry, depth + 1) for entry in per_axis(value, "an argument")]
            return entries if isinstance(value, list) else tuple(entries)
        with contextlib.suppress(TypeError):
            return operator.index(value)
    raise TypeError(f"{brief(value)} is not an integer, a letter, a layout or a sequence of them")
