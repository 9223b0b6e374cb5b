"""The primitives as the compiler emits them. `simulated` has a twin of each."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda as cuda
from numba.cuda import types
from numba.cuda.compiler import compile_cuda
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.extending import intrinsic

from jittensor_kernels.backend import DeviceError
from jittensor_kernels.cuda.arguments import SLOTS
from jittensor_kernels.cuda.elementwise import FunctionVariant
from jittensor_kernels.cuda.variants import WIDEST

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_GLOBAL_SPACE, _SHARED_SPACE, _CONSTANT_SPACE = 1, 3, 4
_TWO_HALVES = ir.LiteralStructType([_I32, _I32])
_BOTH = 0x10001
_WORD = types.UniTuple(types.int64, 2)

_ANY_CAPABILITY = (7, 5)
"""It shapes nothing until a whole kernel is turned into PTX."""

as_int64 = np.int64


class _DeviceFunction(CUDADispatcher):  # type: ignore[misc]
    """Numba's own would open a context on its own current GPU, to ask for its capability."""

    def compile_device(self, args: Any, return_type: Any = None) -> Any:
        if args not in self.overloads:
            result = self.overloads[args] = compile_cuda(
                self.py_func, return_type, args, forceinline=True, cc=_ANY_CAPABILITY
            )
            libraries = [result.library]
            result.target_context.insert_user_function(result.entry_point, result.fndesc, libraries)
        return self.overloads[args]

    def compile(self, signature: Any) -> Any:
        return self.compile_device(signature.args, signature.return_type)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function once, for NVVM to inline. Numba's own inlining is many times slower."""
    return _DeviceFunction(function, targetoptions={"device": True})


def user_function(variant: FunctionVariant) -> Any:
    def jit(function: Callable[..., Any], **options: Any) -> Any:
        if options.get("locals"):
            raise DeviceError(
                f"a GPU cannot honour the locals= of {function.__name__}: cast in the function"
            )
        return inlined(function)

    return variant.jitted(jit)


def _primitive(signature: Any, emit: Callable[..., Any]) -> Any:
    def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit(builder, *arguments)

    typers: list[Callable[..., Any]] = [
        lambda context, a: (signature, codegen),
        lambda context, a, b: (signature, codegen),
        lambda context, a, b, c: (signature, codegen),
        lambda context, a, b, c, d: (signature, codegen),
    ]
    return intrinsic(typers[len(signature.args) - 1])


def _assembly(builder: Any, result: Any, text: str, constraints: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    result = builder.asm(kind, text, constraints, arguments, side_effect=False)
    result.attributes.add("readnone")  # so that it may be dropped or moved
    result.attributes.add("nounwind")
    return result


def _pointer(builder: Any, address: Any, width: int, shared: bool) -> Any:
    word = ir.VectorType(_I64, 2) if width == WIDEST else ir.IntType(8 * width)
    if not shared:
        return builder.inttoptr(address, word.as_pointer(_GLOBAL_SPACE))
    sized_at_launch = _external(builder, "box", ir.ArrayType(ir.IntType(8), 0), _SHARED_SPACE)
    byte = builder.gep(sized_at_launch, [_I32(0), builder.trunc(address, _I32)])
    return builder.bitcast(byte, word.as_pointer(_SHARED_SPACE))


def _external(builder: Any, name: str, kind: Any, space: int) -> Any:
    variable = builder.module.globals.get(name)
    if variable is None:
        variable = ir.GlobalVariable(builder.module, kind, name, space)
        variable.linkage, variable.align = "external", WIDEST
        variable.global_constant = space == _CONSTANT_SPACE
    return variable


def _pair(builder: Any, first: Any, second: Any) -> Any:
    pair = builder.insert_value(ir.ArrayType(_I64, 2)(ir.Undefined), first, 0)
    return builder.insert_value(pair, second, 1)


def _integers(result: Any = types.int64) -> Callable[[Callable[..., Any]], Any]:
    """Make a primitive of a function that emits code for integer arguments."""
    return lambda emit: _primitive(result(*[types.int64] * (emit.__code__.co_argcount - 1)), emit)


def _narrow(builder: Any, *values: Any) -> list[Any]:
    return [builder.trunc(value, _I32) for value in values]


def _halves(builder: Any, value: Any) -> list[Any]:
    both = _assembly(builder, _TWO_HALVES, "mov.b64 {$0, $1}, $2;", "=r,=r,l", value)
    return [builder.extract_value(both, half) for half in range(2)]


def _joined(builder: Any, low: Any, high: Any) -> Any:
    return _assembly(builder, _I64, "mov.b64 $0, {$1, $2};", "=l,r,r", low, high)


def _permuted(builder: Any, low: Any, high: Any, selector: Any) -> Any:
    return _assembly(builder, _I32, "prmt.b32 $0, $1, $2, $3;", "=r,r,r,r", low, high, selector)


@_integers()
def argument(builder: Any, slot: Any) -> Any:
    """Return an argument. The compiler turns this array into the kernel's one parameter."""
    array = _external(builder, "arguments", ir.ArrayType(_I64, SLOTS), _CONSTANT_SPACE)
    return builder.load(builder.gep(array, [_I32(0), slot]), align=8)


@_integers(types.boolean)
def below(builder: Any, a: Any, b: Any) -> Any:
    """Return `a < b`, for their low 32 bits without sign."""
    return builder.icmp_unsigned("<", *_narrow(builder, a, b))


@_integers()
def clamp(builder: Any, value: Any, least: Any, most: Any) -> Any:
    """Return the nearest number to `value` in a range, all of 32 bits and not negative."""
    value, least, most = _narrow(builder, value, least, most)
    value = builder.select(builder.icmp_unsigned("<", value, least), least, value)
    return builder.zext(builder.select(builder.icmp_unsigned(">", value, most), most, value), _I64)


@_integers()
def product(builder: Any, a: Any, b: Any) -> Any:
    """Return `a * b`, for factors that fit 32 bits with their signs."""
    return builder.mul(*(builder.sext(factor, _I64) for factor in _narrow(builder, a, b)))


@_integers()
def high_product(builder: Any, a: Any, b: Any) -> Any:
    """Return the high 64 bits of `a * b`, for factors without sign."""
    return _assembly(builder, _I64, "mul.hi.u64 $0, $1, $2;", "=l,l,l", a, b)


@_integers()
def adjoined(builder: Any, low: Any, high: Any, width: Any) -> Any:
    """Return two values of 1, 2 or 4 bytes as one."""
    low, high, width = _narrow(builder, low, high, width)
    is_byte, is_half = (builder.icmp_unsigned("==", width, _I32(size)) for size in (1, 4))
    small = _permuted(builder, low, high, builder.select(is_byte, _I32(0x1140), _I32(0x5410)))
    return builder.select(is_half, _joined(builder, low, high), builder.zext(small, _I64))


@_integers()
def funnel(builder: Any, low: Any, high: Any, skip: Any) -> Any:
    """Return the 8 bytes that start `skip % 8` bytes into two integers."""
    parts, (skip,) = _halves(builder, low) + _halves(builder, high), _narrow(builder, skip)
    later = builder.icmp_unsigned("!=", builder.and_(skip, _I32(4)), _I32(0))
    a, b, c = (builder.select(later, parts[n + 1], parts[n]) for n in range(3))
    selector = builder.add(builder.mul(builder.and_(skip, _I32(3)), _I32(0x1111)), _I32(0x3210))
    return _joined(builder, _permuted(builder, a, b, selector), _permuted(builder, b, c, selector))


@_integers()
def turned(builder: Any, value: Any, flips: Any) -> Any:
    """Return `value` with its halves exchanged if `flips & 4`."""
    low, high = _halves(builder, value)
    turns = builder.icmp_unsigned("!=", builder.and_(*_narrow(builder, flips), _I32(4)), _I32(0))
    return _joined(builder, builder.select(turns, high, low), builder.select(turns, low, high))


@_integers()
def flips(builder: Any, place: Any, shift: Any, mask: Any) -> Any:
    """Return `place >> shift & mask`, in 32 bits."""
    place, shift, mask = _narrow(builder, place, shift, mask)
    return builder.zext(builder.and_(builder.lshr(place, shift), mask), _I64)


# These four work on 16-bit places in shared memory, four to an integer and two to a register.


@_integers()
def spaced(builder: Any, first: Any, step: Any) -> Any:
    """Return the places `step` apart from `first`."""
    first, step = _narrow(builder, first, step)
    pair = builder.add(builder.mul(first, _I32(_BOTH)), builder.shl(step, _I32(16)))
    return _joined(builder, pair, builder.add(pair, builder.mul(step, _I32(2 * _BOTH))))


@_integers()
def raised(builder: Any, places: Any, base: Any) -> Any:
    """Add `base` to each place."""
    both = builder.mul(*_narrow(builder, base), _I32(_BOTH))
    return _joined(builder, *(builder.add(pair, both) for pair in _halves(builder, places)))


@_integers()
def swizzled(builder: Any, places: Any, shift: Any, mask: Any) -> Any:
    """Turn each place `p` into `p ^ flips(p, shift, mask)`."""
    shift, mask = _narrow(builder, shift, mask)
    both = builder.mul(mask, _I32(_BOTH))
    pairs = _halves(builder, places)
    return _joined(
        builder, *(builder.xor(p, builder.and_(builder.lshr(p, shift), both)) for p in pairs)
    )


@_integers()
def quarter(builder: Any, places: Any, number: Any) -> Any:
    """Return one of the places."""
    low, high = _halves(builder, places)
    pair = builder.select(builder.icmp_unsigned("<", number, _I64(2)), low, high)
    shift = builder.mul(builder.and_(*_narrow(builder, number), _I32(1)), _I32(16))
    return builder.zext(builder.and_(builder.lshr(pair, shift), _I32(0xFFFF)), _I64)


@functools.cache
def byte_swapper(size: int) -> Any:
    """Return `swap(bits)`, which reverses each item of `size` bytes within an integer."""
    order = [byte ^ size - 1 for byte in range(8)]
    selectors = [sum(byte << 4 * n for n, byte in enumerate(order[at : at + 4])) for at in (0, 4)]

    def emit(builder: Any, bits: Any) -> Any:
        low, high = _halves(builder, bits)
        return _joined(builder, *(_permuted(builder, low, high, _I32(each)) for each in selectors))

    return _integers()(emit)


@functools.cache
def loader(width: int, shared: bool = False) -> Any:
    """Return `load(address) -> (low, high)`, one aligned access that is extended with zeros.

    No launch writes a byte of global memory whose value it also uses, so those loads are read-only.
    """

    def emit(builder: Any, address: Any) -> Any:
        word = builder.load(_pointer(builder, address, width, shared), align=width)
        if not shared:
            word.set_metadata("invariant.load", builder.module.add_metadata([]))
        if width == WIDEST:
            low, high = (builder.extract_element(word, _I32(half)) for half in range(2))
        else:
            low, high = builder.zext(word, _I64), _I64(0)
        return _pair(builder, low, high)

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


def _atomic(builder: Any, text: str, *arguments: Any) -> Any:
    return builder.asm(ir.FunctionType(_I64, [_I64] * 2), text, "=l,l,l", arguments, True)


@_integers()
def claim(builder: Any, address: Any, value: Any) -> Any:
    """Atomically store 8 bytes if those there are 0, and return what was there."""
    return _atomic(builder, "atom.global.cas.b64 $0, [$1], 0, $2;", address, value)


@_integers()
def maximize(builder: Any, address: Any, value: Any) -> Any:
    """Atomically store 8 bytes if they are the higher without sign, and return what was there."""
    return _atomic(builder, "atom.global.max.u64 $0, [$1], $2;", address, value)


@functools.cache
def divider(wide: bool = False) -> Any:
    """Return `divide(n, value, magic, shift)`, the quotient and remainder by a `Divisor`."""
    bits, text, constraints = (
        (_I64, "mul.hi.u64", "=l,l,l") if wide else (_I32, "mul.hi.u32", "=r,r,r")
    )

    def emit(builder: Any, *arguments: Any) -> Any:
        n, value, magic, shift = (builder.trunc(argument, bits) for argument in arguments)
        high = _assembly(
            builder, bits, text + " $0, $1, $2;", constraints, builder.add(n, n), magic
        )
        quotient = builder.lshr(high, shift)
        remainder = builder.sub(n, builder.mul(quotient, value))
        return _pair(builder, builder.zext(quotient, _I64), builder.zext(remainder, _I64))

    return _primitive(_WORD(*[types.int64] * 4), emit)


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
whole_float32 = _primitive(
    types.float32(types.float32),
    lambda builder, x: _assembly(builder, x.type, "cvt.rni.f32.f32 $0, $1;", "=f,f", x),
)
whole_float64 = _primitive(
    types.float64(types.float64),
    lambda builder, x: _assembly(builder, x.type, "cvt.rni.f64.f64 $0, $1;", "=d,d", x),
)

# The compiler never fuses a sum that names its rounding with the product before it.
add_float32 = _primitive(
    types.float32(types.float32, types.float32),
    lambda builder, a, b: _assembly(builder, a.type, "add.rn.f32 $0, $1, $2;", "=f,f,f", a, b),
)
add_float64 = _primitive(
    types.float64(types.float64, types.float64),
    lambda builder, a, b: _assembly(builder, a.type, "add.rn.f64 $0, $1, $2;", "=d,d,d", a, b),
)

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
