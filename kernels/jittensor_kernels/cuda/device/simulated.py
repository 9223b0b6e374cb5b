"""The primitives for the simulator, on Python's integers.

Numba's simulator accepts any address. These refuse one that a GPU would fault on.
"""

import functools
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from jittensor_kernels.cuda.elementwise import FunctionVariant
from jittensor_kernels.cuda.simulated_memory import MEMORY

cuda = SimpleNamespace(local=SimpleNamespace(array=np.empty))
_ATOMICS = threading.Lock()


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def user_function(variant: FunctionVariant) -> Callable[..., Any]:
    """As Python, it would have NumPy's arithmetic, in which a sum of bytes stays a byte."""
    return variant.on_host


def as_int64(value: Any) -> int:
    return (int(value) + 2**63) % 2**64 - 2**63


def argument(slot: int) -> int:
    return MEMORY.arguments[slot]


def below(a: int, b: int) -> bool:
    return a % 2**32 < b % 2**32


def clamp(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)


def product(a: int, b: int) -> int:
    return a * b


def high_product(a: int, b: int) -> int:
    return as_int64((a % 2**64) * (b % 2**64) >> 64)


def adjoined(low: int, high: int, width: int) -> int:
    return as_int64(int(low) | int(high) << 8 * width)


def funnel(low: int, high: int, skip: int) -> int:
    return as_int64((low % 2**64 | high << 64) >> 8 * (skip % 8))


def turned(value: int, flips: int) -> int:
    return funnel(value, value, flips & 4)


def flips(place: int, shift: int, mask: int) -> int:
    return place >> shift & mask


def _by_pairs(places: int, change: Callable[[int], int]) -> int:
    low, high = (change((int(places) >> bit) % 2**32) % 2**32 for bit in (0, 32))
    return adjoined(low, high, 4)


def spaced(first: int, step: int) -> int:
    pair = first * 0x10001 + (step << 16)
    return adjoined(pair % 2**32, (pair + step * 0x20002) % 2**32, 4)


def raised(places: int, base: int) -> int:
    return _by_pairs(places, lambda pair: pair + base * 0x10001)


def swizzled(places: int, shift: int, mask: int) -> int:
    return _by_pairs(places, lambda pair: pair ^ flips(pair, shift, mask * 0x10001))


def quarter(places: int, number: int) -> int:
    return int(places) >> 16 * number & 0xFFFF


def byte_swapper(size: int) -> Any:
    return lambda bits: int(np.array([bits], np.int64).view(f"u{size}").byteswap().view("i8")[0])


@functools.cache
def loader(width: int, shared: bool = False) -> Any:
    def load(address: int) -> tuple[int, int]:
        word = int.from_bytes(MEMORY.word(int(address), width, shared, reads=True), "little")
        return as_int64(word), as_int64(word >> 64)

    return load


@functools.cache
def storer(width: int, shared: bool = False) -> Any:
    def store(address: int, low: int, high: int) -> None:
        word = int(low) % 2**64 + (int(high) % 2**64 << 64)
        MEMORY.word(int(address), width, shared)[:] = word.to_bytes(16, "little")[:width]

    return store


def _atomic(combine: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def update(address: int, value: int) -> int:
        with _ATOMICS:
            before: int = loader(8)(address)[0]
            storer(8)(address, combine(before % 2**64, int(value) % 2**64), 0)
        return before

    return update


claim, maximize = _atomic(lambda before, value: before or value), _atomic(max)


@functools.cache
def divider(wide: bool = False) -> Any:
    bits = 64 if wide else 32

    def divide(n: int, value: int, magic: int, shift: int) -> tuple[int, int]:
        quotient = 2 * n % 2**bits * (magic % 2**bits) >> bits + shift
        return quotient, (n - quotient * value) % 2**bits

    return divide


def _reinterpreter(source: type[np.generic], target: type[np.generic]) -> Callable[[Any], Any]:
    return lambda value: np.array(value).astype(source).view(target)[()]


def _bits(source: type[np.generic], target: type[np.generic]) -> Callable[[Any], int]:
    reinterpret = _reinterpreter(source, target)
    return lambda value: int(reinterpret(value))


def float32_of_half(bits: int) -> np.float32:
    return np.float32(np.uint16(bits).view(np.float16))


half_of_float32 = half_of_float64 = _bits(np.float16, np.uint16)
add_float32 = add_float64 = np.add
whole_float32 = whole_float64 = np.rint
float32_of_bits = _reinterpreter(np.uint32, np.float32)
bits_of_float32 = _bits(np.float32, np.uint32)
float64_of_bits = _reinterpreter(np.int64, np.float64)
bits_of_float64 = _bits(np.float64, np.int64)
