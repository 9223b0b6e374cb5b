"""The primitives for the simulator, on Python's integers.

Numba's simulator accepts any address. These refuse one that a GPU would fault on.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jittensor_kernels.cuda.simulator import MEMORY


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def as_int64(value: Any) -> int:
    return (int(value) + 2**63) % 2**64 - 2**63


@functools.cache
def loader(width: int, shared: bool = False) -> Any:
    def load(address: int) -> tuple[int, int]:
        word = int.from_bytes(MEMORY.word(int(address), width, shared), "little")
        return as_int64(word), as_int64(word >> 64)

    return load


@functools.cache
def storer(width: int, shared: bool = False) -> Any:
    def store(address: int, low: int, high: int) -> None:
        word = int(low) % 2**64 + (int(high) % 2**64 << 64)
        MEMORY.word(int(address), width, shared)[:] = word.to_bytes(16, "little")[:width]

    return store


@functools.cache
def divider(wide: bool = False) -> Any:
    bits = 64 if wide else 32
    return lambda n, magic, shift: 2 * n % 2**bits * (magic % 2**bits) >> bits + shift


def _reinterpreter(source: type[np.generic], target: type[np.generic]) -> Callable[[Any], Any]:
    return lambda value: np.array(value).astype(source).view(target)[()]


def _bits(source: type[np.generic], target: type[np.generic]) -> Callable[[Any], int]:
    reinterpret = _reinterpreter(source, target)
    return lambda value: int(reinterpret(value))


def float32_of_half(bits: int) -> np.float32:
    return np.float32(np.uint16(bits).view(np.float16))


half_of_float32 = half_of_float64 = _bits(np.float16, np.uint16)
round_float32 = round
float32_of_bits = _reinterpreter(np.uint32, np.float32)
bits_of_float32 = _bits(np.float32, np.uint32)
float64_of_bits = _reinterpreter(np.int64, np.float64)
bits_of_float64 = _bits(np.float64, np.int64)
