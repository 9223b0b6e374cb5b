"""`true_positions(mask, table)`: list where a mask is true, and return how many were listed.

Both are dense vectors, of bool and of int32. It stops once the table is full. Eight items of the
mask make a byte, which picks their positions from a constant table, so no branch depends on one.
"""

from collections.abc import Callable

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I8, I32, I64, Builder, Value
from jittensor_kernels.cpu.engine.cpython import new_integer
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.jit import intrinsic, njit_inline
from jittensor_kernels.entry.native.objects import array
from jittensor_kernels.record import WORD, Words

GROUP = 8
POSITION_BYTES = 4

_SET_BITS = [
    int.from_bytes([bit for bit in range(GROUP) if byte >> bit & 1], "little")
    for byte in range(2**GROUP)
]
"""For each byte, the positions of its set bits as the bytes of a word."""


@intrinsic
def _list_group(builder: Builder, mask: Value, first: Value, table: Value) -> Value:
    """Store `GROUP` positions, and return how many of those are of true items."""
    kind, name = ir.ArrayType(I64, len(_SET_BITS)), "jittensor_set_bits"
    if (known := builder.module.globals.get(name)) is None:
        known = ir.GlobalVariable(builder.module, kind, name)
        known.initializer, known.global_constant, known.linkage = kind(_SET_BITS), True, "internal"
    narrow, wide = ir.VectorType(I8, GROUP), ir.VectorType(I32, GROUP)
    items = emit.load(builder, builder.add(mask, first), narrow)
    bits = builder.zext(builder.bitcast(builder.icmp_unsigned("!=", items, narrow(None)), I8), I64)
    row = builder.add(builder.ptrtoint(known, I64), builder.mul(bits, I64(WORD)))
    start = builder.insert_element(wide(None), builder.trunc(first, I32), I32(0))
    start = emit.shuffle(builder, start, start, [0] * GROUP)
    positions = builder.add(builder.zext(emit.load(builder, row, narrow), wide), start)
    emit.store(builder, positions, table)
    return builder.ctpop(bits)


@intrinsic
def _line_has_any(builder: Builder, address: Value) -> Value:
    line = emit.load(builder, address, emit.vector(WORD, LINE))
    return emit.call(builder, f"llvm.vector.reduce.or.v{LINE // WORD}i64", I64, line)


@intrinsic
def _list_one(builder: Builder, mask: Value, position: Value, table: Value) -> Value:
    emit.store(builder, builder.trunc(position, I32), table)
    item = emit.load(builder, builder.add(mask, position), I8)
    return builder.zext(builder.icmp_unsigned("!=", item, I8(0)), I64)


@njit_inline
def true_positions(bound: int, arguments: Words, _: int) -> int:
    mask, size = array(arguments[0]).data, array(arguments[0]).shape[0]
    table, room = array(arguments[1]).data, array(arguments[1]).shape[0]
    position = count = 0
    while position + LINE <= size and count + LINE <= room:
        if _line_has_any(mask + position):
            for first in range(position, position + LINE, GROUP):
                count += _list_group(mask, first, table + count * POSITION_BYTES)
        position += LINE
    while position < size and count < room:
        count += _list_one(mask, position, table + count * POSITION_BYTES)
        position += 1
    return new_integer(count)


def build(host: Host) -> Callable[..., object]:
    return true_positions
