"""What the processor offers: vector width, a few instructions, and cache sizes."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

LINE = 64
"""Bytes in a cache line."""

LANE = 16
"""Bytes in the narrowest vector, and in the part of a wider one that cheap shuffles stay inside."""


class Host(NamedTuple):
    triple: str
    name: str
    features: frozenset[str]
    l2_bytes: int
    l3_bytes: int

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else LANE

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def converts_half(self) -> bool:
        return "f16c" in self.features or self.triple.startswith(("aarch64", "arm64"))

    @property
    def splits_lines(self) -> bool:
        """Whether it takes several registers to read or write a line."""
        return self.vector_bytes < LINE

    def streams_collide(self, pitch: int) -> bool:
        """Whether lines `pitch` apart, streamed in turn, stall. Zen 3 then loses two thirds."""
        return self.splits_lines and pitch % (16 * LINE) == 0

    def shuffle_bytes(self, item: int) -> int:
        """The widest vector whose `item`-byte elements one instruction puts in any order."""
        needs = "avx512vbmi" if item == 1 else "avx512bw" if item == 2 else "avx2"
        return self.vector_bytes if needs in self.features else LANE


@functools.cache
def host() -> Host:
    """Describe the processor that Numba compiles for, by its settings but without importing it."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else None)
    if features is None:
        features = llvm.get_host_cpu_features().flatten()
    enabled = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        enabled = {feature for feature in enabled if not feature.startswith(("avx", "f16c"))}
    caches = _cache_sizes()
    l2_bytes = caches.get(2, 1 << 20)
    l3_bytes = caches.get(3, 8 * l2_bytes)
    return Host(llvm.get_process_triple(), name, frozenset(enabled), l2_bytes, l3_bytes)


def _cache_sizes() -> dict[int, int]:
    """Return bytes by level, as Linux reports them. Elsewhere the defaults stand."""
    return {
        int((size.parent / "level").read_text()): int(size.read_text().rstrip("K\n")) << 10
        for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    }
