"""`has_bits(x, width, kept, wanted)`: 1 if any number `n` in `x` has `n & kept == wanted`, or 0.

`x` is a dense vector, whose bytes are read as numbers of `width` bytes, which is 2 or 4. Unlike
NumPy's comparisons, this makes no array of answers.
"""

from collections.abc import Callable

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I32, I64, Builder, Value
from jittensor_kernels.cpu.engine.cpython import integer_value, new_integer, release_gil, take_gil
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import intrinsic, njit_inline
from jittensor_kernels.entry.native.objects import array, dtype_struct
from jittensor_kernels.record import Words

STEP_BYTES = 2 * LINE
KEEPS_GIL_BYTES = 256 << 10


def _matcher(width: int, nbytes: int) -> Callable[..., int]:
    """Return `matches(address, kept, wanted)`, which looks at so many bytes."""
    kind = emit.vector(width, nbytes)

    def emitter(builder: Builder, address: Value, *patterns: Value) -> Value:
        firsts = [
            builder.insert_element(kind(None), builder.trunc(each, kind.element), I32(0))
            for each in patterns
        ]
        kept, wanted = (emit.shuffle(builder, each, each, [0] * kind.count) for each in firsts)
        numbers = builder.and_(emit.load(builder, address, kind), kept)
        equal = builder.icmp_unsigned("==", numbers, wanted)
        name = f"llvm.vector.reduce.or.v{kind.count}i1"
        return builder.zext(emit.call(builder, name, ir.IntType(1), equal), I64)

    return intrinsic(emitter)


_many_of_2, _many_of_4 = _matcher(2, STEP_BYTES), _matcher(4, STEP_BYTES)
_one_of_2, _one_of_4 = _matcher(2, 2), _matcher(4, 4)


@njit_inline
def has_bits(bound: int, arguments: Words, _: int) -> int:
    x, width = array(arguments[0]), integer_value(arguments[1])
    kept, wanted = integer_value(arguments[2]), integer_value(arguments[3])
    at, end = x.data, x.data + x.shape[0] * dtype_struct(x.dtype).itemsize
    thread, found = release_gil() if end - at >= KEEPS_GIL_BYTES else 0, 0
    while not found and at + STEP_BYTES <= end:
        found = _many_of_2(at, kept, wanted) if width == 2 else _many_of_4(at, kept, wanted)
        at += STEP_BYTES
    while not found and at + width <= end:
        found = _one_of_2(at, kept, wanted) if width == 2 else _one_of_4(at, kept, wanted)
        at += width
    if thread:
        take_gil(thread)
    return new_integer(found)


def build(host: Host) -> Callable[..., object]:
    return has_bits
