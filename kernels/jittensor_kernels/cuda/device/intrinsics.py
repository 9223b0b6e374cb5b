"""The primitives as the compiler emits them. `simulated` has a twin of each."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic

from jittensor_kernels.cuda.launch import WIDEST

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_GLOBAL_SPACE, _SHARED_SPACE = 1, 3
_SHARED_NAME = "staging"
_WORD = types.UniTuple(types.int64, 2)

# Compiling a device function on its own would make Numba open a context on its own current GPU.
inlined = cuda.jit(device=True, inline="always")
as_int64 = np.int64


def _primitive(signature: Any, emit: Callable[..., Any]) -> Any:
    def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit(builder, *arguments)

    typers: list[Callable[..., Any]] = [
        lambda context, a: (signature, codegen),
        lambda context, a, b: (signature, codegen),
        lambda context, a, b, c: (signature, codegen),
    ]
    return intrinsic(typers[len(signature.args) - 1])


def _assembly(builder: Any, result: Any, text: str, constraints: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.asm(kind, text, constraints, arguments, side_effect=False)


def _pointer(builder: Any, address: Any, width: int, shared: bool) -> Any:
    word = ir.VectorType(_I64, 2) if width == WIDEST else ir.IntType(8 * width)
    if not shared:
        return builder.inttoptr(address, word.as_pointer(_GLOBAL_SPACE))
    staging = builder.module.globals.get(_SHARED_NAME)
    if staging is None:
        sized_at_launch = ir.ArrayType(ir.IntType(8), 0)
        staging = ir.GlobalVariable(builder.module, sized_at_launch, _SHARED_NAME, _SHARED_SPACE)
        staging.linkage, staging.align = "external", WIDEST
    byte = builder.gep(staging, [_I32(0), builder.trunc(address, _I32)])
    return builder.bitcast(byte, word.as_pointer(_SHARED_SPACE))


@functools.cache
def loader(width: int, shared: bool = False) -> Any:
    """Return `load(address) -> (low, high)`, one aligned access that is extended with zeros."""

    def emit(builder: Any, address: Any) -> Any:
        word = builder.load(_pointer(builder, address, width, shared), align=width)
        if width == WIDEST:
            low, high = (builder.extract_element(word, _I32(half)) for half in range(2))
        else:
            low, high = builder.zext(word, _I64), _I64(0)
        pair = builder.insert_value(ir.ArrayType(_I64, 2)(ir.Undefined), low, 0)
        return builder.insert_value(pair, high, 1)

    return _primitive(_WORD(types.int64), emit)


@functools.cache
def storer(width: int, shared: bool = False) -> Any:
    """Return `store(address, low, high)`, one aligned access."""

    def emit(builder: Any, address: Any, low: Any, high: Any) -> None:
        if width == WIDEST:
            word = builder.insert_element(ir.VectorType(_I64, 2)(ir.Undefined), low, _I32(0))
            word = builder.insert_element(word, high, _I32(1))
        else:
            word = builder.trunc(low, ir.IntType(8 * width))
        builder.store(word, _pointer(builder, address, width, shared), align=width)

    return _primitive(types.void(types.int64, types.int64, types.int64), emit)


@functools.cache
def divider(wide: bool = False) -> Any:
    """Return `divide(n, magic, shift)`, the quotient by a `Divisor`."""
    bits, text, constraints = (
        (_I64, "mul.hi.u64", "=l,l,l") if wide else (_I32, "mul.hi.u32", "=r,r,r")
    )

    def emit(builder: Any, *arguments: Any) -> Any:
        n, magic, shift = (builder.trunc(argument, bits) for argument in arguments)
        high = _assembly(
            builder, bits, text + " $0, $1, $2;", constraints, builder.add(n, n), magic
        )
        return builder.zext(builder.lshr(high, shift), _I64)

    return _primitive(types.int64(types.int64, types.int64, types.int64), emit)


def _rounder(source: Any, bits: Any, text: str, constraints: str) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return builder.zext(_assembly(builder, bits, text, constraints, value), _I64)

    return _primitive(types.int64(source), emit)


def _widen_half(builder: Any, bits: Any) -> Any:
    half = builder.trunc(bits, _I16)
    return _assembly(builder, ir.FloatType(), "cvt.f32.f16 $0, $1;", "=f,h", half)


float32_of_half = _primitive(types.float32(types.int64), _widen_half)
half_of_float32 = _rounder(types.float32, _I16, "cvt.rn.f16.f32 $0, $1;", "=h,f")
half_of_float64 = _rounder(types.float64, _I16, "cvt.rn.f16.f64 $0, $1;", "=h,d")
# Numba's `round` goes through float64, which most GPUs are slow at.
round_float32 = _rounder(types.float32, _I64, "cvt.rni.s64.f32 $0, $1;", "=l,f")

float32_of_bits = _primitive(
    types.float32(types.int64),
    lambda builder, bits: builder.bitcast(builder.trunc(bits, _I32), ir.FloatType()),
)
bits_of_float32 = _primitive(
    types.int64(types.float32), lambda builder, x: builder.zext(builder.bitcast(x, _I32), _I64)
)
float64_of_bits = _primitive(
    types.float64(types.int64), lambda builder, bits: builder.bitcast(bits, ir.DoubleType())
)
bits_of_float64 = _primitive(
    types.int64(types.float64), lambda builder, x: builder.bitcast(x, _I64)
)
