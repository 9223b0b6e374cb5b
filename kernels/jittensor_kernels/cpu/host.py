"""What the processor offers: vector width, a few instructions, and cache sizes."""

import ctypes
import enum
import functools
import os
import reprlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jittensor_kernels.cpu.toolchain import llvm

LINE = 64
"""Bytes in a cache line, as kernels take it. A longer line is a multiple of it."""

CACHE_WAYS = 8
"""L1 holds so many lines at once, however far apart they are."""

LANE = 16
"""Bytes in the narrowest vector, and in the part of a wider one that cheap shuffles stay inside."""


class InstructionLevel(enum.Enum):
    """The instructions that kernels may use. Processors of one level share their kernels."""

    SSE2 = "sse2"
    AVX2 = "avx2"
    AVX512 = "avx512"
    AVX512_VBMI = "avx512vbmi"
    NEON = "neon"


LEVEL_NAMES = tuple(level.value for level in InstructionLevel)


class _Target(NamedTuple):
    """LLVM's name for a level, the feature that marks it, and all that its code needs."""

    name: str
    mark: str
    features: str


_AVX2 = "sse2 ssse3 sse4.1 sse4.2 popcnt avx avx2 bmi bmi2 f16c fma lzcnt movbe"
_AVX512 = f"{_AVX2} avx512f avx512bw avx512cd avx512dq avx512vl"
_TARGETS = {
    InstructionLevel.NEON: _Target("generic", "neon", "neon"),
    InstructionLevel.SSE2: _Target("x86-64", "sse2", "sse2"),
    InstructionLevel.AVX2: _Target("x86-64-v3", "avx2", _AVX2),
    InstructionLevel.AVX512: _Target("x86-64-v4", "avx512bw", _AVX512),
    InstructionLevel.AVX512_VBMI: _Target("x86-64-v4", "avx512vbmi", f"{_AVX512} avx512vbmi"),
}
"""Each level of x86-64 includes those before it."""


class Caches(NamedTuple):
    l2_bytes: int
    l3_bytes: int
    line_bytes: int


class Host(NamedTuple):
    """What code is compiled for, and then what only code that runs may depend on."""

    triple: str
    name: str
    features: frozenset[str]
    l2_bytes: int
    l3_bytes: int
    line_bytes: int = LINE
    is_amd: bool = False
    cores: int = 1

    @property
    def level(self) -> InstructionLevel:
        return [level for level, target in _TARGETS.items() if target.mark in self.features][-1]

    @property
    def system(self) -> str:
        """The operating system, without the vendor and version that builds of LLVM disagree on."""
        return next((s for s in ("linux", "darwin", "windows") if s in self.triple), self.triple)

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else LANE

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def converts_half(self) -> bool:
        return "f16c" in self.features or self.triple.startswith(("aarch64", "arm64"))

    def shuffle_bytes(self, item: int) -> int:
        """The widest vector whose `item`-byte elements one instruction puts in any order."""
        needs = "avx512vbmi" if item == 1 else "avx512bw" if item == 2 else "avx2"
        return self.vector_bytes if needs in self.features else LANE


@functools.cache
def host() -> Host:
    """Describe this processor, at its best level that Numba's settings allow."""
    present = _x86_features()
    return host_at(x86_level(present) if present else InstructionLevel.NEON)


@functools.cache
def _x86_features() -> set[str]:
    """Return what this processor has, or nothing if it is not an x86-64."""
    if not llvm.get_process_triple().startswith("x86_64"):
        return set()
    return {name for name, has in llvm.get_host_cpu_features().items() if has}


def x86_level(present: set[str]) -> InstructionLevel:
    """Return the level for a processor with these features. Settings can only lower it."""
    is_generic = os.environ.get("NUMBA_CPU_NAME") == "generic"
    asked = os.environ.get("NUMBA_CPU_FEATURES", "" if is_generic else None)
    allowed = present if asked is None else {f[1:] for f in asked.split(",") if f.startswith("+")}
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        allowed = set()
    usable = [
        level
        for level, target in _TARGETS.items()
        if target.mark in allowed and present.issuperset(target.features.split())
    ]
    return usable[-1] if usable else InstructionLevel.SSE2


def with_own_level(names: Iterable[str]) -> list[InstructionLevel]:
    """Return this processor's level and then those named, each once."""
    levels = [host().level]
    for name in names:
        if not isinstance(name, str) or name not in LEVEL_NAMES:
            known = ", ".join(LEVEL_NAMES)
            raise ValueError(f"{reprlib.repr(name)} is not an instruction level: {known}")
        levels.append(InstructionLevel(name))
    return list(dict.fromkeys(levels))


def host_at(level: InstructionLevel) -> Host:
    """Describe a processor of any level that is otherwise like this one."""
    machine, _, system = llvm.get_process_triple().partition("-")
    if level is not InstructionLevel.NEON:
        machine = "x86_64"
    elif machine == "x86_64":
        machine = "arm64" if sys.platform == "darwin" else "aarch64"
    name, _, features = _TARGETS[level]
    # Only AMD's designs have SSE4a, and LLVM reports that even of a model that is new to it.
    is_amd = "sse4a" in _x86_features()
    needs = frozenset(features.split())
    return Host(f"{machine}-{system}", name, needs, *_caches(), is_amd, os.cpu_count() or 1)


@functools.cache
def _caches() -> Caches:
    l2_bytes, l3_bytes, line_bytes = (
        _macos_caches() if sys.platform == "darwin" else _linux_caches()
    )
    l2_bytes = l2_bytes or 1 << 20
    return Caches(l2_bytes, l3_bytes or 8 * l2_bytes, line_bytes or LINE)


def _linux_caches() -> Caches:
    """Return what Linux reports, and 0 for the rest."""
    sizes, line_bytes = {}, 0
    for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        sizes[int(size.with_name("level").read_text())] = int(size.read_text().rstrip("K\n")) << 10
        if (line := size.with_name("coherency_line_size")).exists():
            line_bytes = int(line.read_text())
    return Caches(sizes.get(2, 0), sizes.get(3, 0), line_bytes)


def _macos_caches() -> Caches:
    """Apple's cores share a large L2 and report no L3, so a core's share of it stands for L2."""
    whole = _sysctl("hw.perflevel0.l2cachesize") or _sysctl("hw.l2cachesize")
    line_bytes = _sysctl("hw.cachelinesize")
    if l3_bytes := _sysctl("hw.l3cachesize"):
        return Caches(whole, l3_bytes, line_bytes)
    return Caches(whole // (_sysctl("hw.perflevel0.cpusperl2") or 1), whole, line_bytes)


def _sysctl(name: str) -> int:
    """Return a number of the system's, or 0 if it has none of that name."""
    value, size = ctypes.c_uint64(), ctypes.c_size_t(8)
    query = ctypes.CDLL(None).sysctlbyname
    query(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value
