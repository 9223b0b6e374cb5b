"""The kernel that applies a user's function to dense arrays, with a thread for each position."""

from typing import Any

import numpy as np
from numba import cuda

from jittensor_kernels.cuda.device.primitives import ops
from jittensor_kernels.cuda.elementwise import COUNT_SLOT, FunctionVariant, slot_of


def build(variant: FunctionVariant) -> Any:
    call, read, write = ops.user_function(variant), _reader(variant, 0), _writer(variant, 0)

    def apply_function() -> None:
        position = ops.as_int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        if position < ops.argument(COUNT_SLOT):
            write(position, call(*read(position)))

    return cuda.jit(apply_function)


def _reader(variant: FunctionVariant, number: int) -> Any:
    """Return `read(position)`, which gives a tuple of the arguments from `number` on."""
    dtype, slot = variant.inputs[number], slot_of(len(variant.outputs) + number)
    load, decode, is_by_value = (
        ops.loader(dtype.itemsize),
        _decoder(dtype),
        variant.by_value[number],
    )

    @ops.inlined
    def read(position: int) -> tuple[Any]:
        first, second = ops.argument(slot), ops.argument(slot + 1)
        low, high = (first, second) if is_by_value else load(first + position * second)
        return (decode(low, high),)

    if number + 1 == len(variant.inputs):
        return read
    rest = _reader(variant, number + 1)
    return ops.inlined(lambda position: read(position) + rest(position))


def _writer(variant: FunctionVariant, number: int) -> Any:
    """Return `write(position, results)`, which stores the results from `number` on."""
    dtype, slot = variant.outputs[number], slot_of(number)
    store, encode, size = ops.storer(dtype.itemsize), _encoder(dtype), dtype.itemsize

    @ops.inlined
    def write(position: int, value: Any) -> None:
        low, high = encode(value)
        store(ops.argument(slot) + position * size, low, high)

    if not variant.gives_tuple:
        return write
    if number + 1 == len(variant.outputs):
        return ops.inlined(lambda position, results: write(position, results[number]))
    rest = _writer(variant, number + 1)

    @ops.inlined
    def write_all(position: int, results: Any) -> None:
        write(position, results[number])
        rest(position, results)

    return write_all


def _decoder(dtype: np.dtype[Any]) -> Any:
    """Return `decode(low, high)`, which gives the value that has these bits."""
    scalar, single, double = dtype.type, ops.float32_of_bits, ops.float64_of_bits
    decoders = {
        "bool": lambda low, high: low != 0,
        "float32": lambda low, high: single(low),
        "float64": lambda low, high: double(low),
        "complex64": lambda low, high: scalar(complex(single(low), single(low >> 32))),
        "complex128": lambda low, high: complex(double(low), double(high)),
    }
    return ops.inlined(decoders.get(dtype.name, lambda low, high: scalar(np.int64(low))))


def _encoder(dtype: np.dtype[Any]) -> Any:
    """Return `encode(value)`, which gives the low and high bits of a value cast to `dtype`."""
    single, double = ops.bits_of_float32, ops.bits_of_float64
    encoders = {
        "float32": lambda value: (single(value), 0),
        "float64": lambda value: (double(value), 0),
        "complex64": lambda value: (ops.adjoined(single(value.real), single(value.imag), 4), 0),
        "complex128": lambda value: (double(value.real), double(value.imag)),
    }
    return ops.inlined(encoders.get(dtype.name, lambda value: (ops.as_int64(value), 0)))
