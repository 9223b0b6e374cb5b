"""Raw memory for kernels: stack space, prefetches and short copies."""

from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I8, I64, Builder, Value
from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.jit import IS_PYTHON, intrinsic, njit
from jittensor_kernels.record import permanent


def stack_space(nbytes: int) -> Callable[..., int]:
    """Return a function that gives the address of `nbytes` of stack, aligned to a line."""

    def reserve(builder: Builder) -> Value:
        with builder.goto_entry_block():
            space = builder.alloca(ir.ArrayType(I8, nbytes))
        space.align = LINE
        return builder.ptrtoint(space, I64)

    # Python has no stack to offer, so there each call takes memory that is never freed.
    return (lambda: permanent(nbytes)) if IS_PYTHON else intrinsic(reserve)


@intrinsic
def prefetch(builder: Builder, address: Value, nbytes: Value) -> None:
    """Start fetching every line that holds one of `nbytes` bytes."""
    first = builder.and_(address, I64(-LINE))
    last = builder.add(address, builder.sub(nbytes, I64(1)))
    count = builder.add(builder.udiv(builder.sub(last, first), I64(LINE)), I64(1))
    with emit.counted_loop(builder, count, unroll=1) as number:
        emit.prefetch(builder, builder.add(first, builder.mul(number, I64(LINE))))


@intrinsic
def prefetch_for_write(builder: Builder, address: Value) -> None:
    emit.prefetch(builder, address, write=True)


def emit_ends(builder: Builder, dst: Value, src: Value, nbytes: Value, width: int) -> None:
    """Copy from `width` to `2 * width` bytes as two accesses that may overlap."""
    kind = emit.vector(1, width)
    for offset in (I64(0), builder.sub(nbytes, I64(width))):
        value = emit.load(builder, builder.add(src, offset), kind)
        emit.store(builder, value, builder.add(dst, offset))


@intrinsic
def copy_short(builder: Builder, dst: Value, src: Value, nbytes: Value) -> None:
    """Copy at most a line, touching no other byte."""
    done = builder.append_basic_block()
    for width in (32, 16, 8, 4, 2, 1):
        with builder.if_then(builder.icmp_signed(">=", nbytes, I64(width))):
            emit_ends(builder, dst, src, nbytes, width)
            builder.branch(done)
    builder.branch(done)
    builder.position_at_end(done)


def emit_line(builder: Builder, value: Value, dst: Value, stream: Value) -> None:
    """Store a line, past the cache if `stream` is set."""
    with builder.if_else(cgutils.is_true(builder, stream)) as (streamed, cached):
        with streamed:
            emit.store(builder, value, dst, stream=True)
        with cached:
            emit.store(builder, value, dst)


@intrinsic
def copy_line(builder: Builder, dst: Value, src: Value, stream: Value) -> None:
    emit_line(builder, emit.load(builder, src, emit.vector(8, LINE)), dst, stream)


@njit
def copy_bytes(dst: int, src: int, nbytes: int) -> None:
    """Copy a few lines or less, touching no other byte."""
    while nbytes > LINE:
        copy_line(dst, src, False)
        dst, src, nbytes = dst + LINE, src + LINE, nbytes - LINE
    copy_short(dst, src, nbytes)


@intrinsic
def splice_line(
    builder: Builder, dst: Value, first: Value, second: Value, cut: Value, stream: Value
) -> None:
    """Write the first `cut` bytes of the line at `first`, and the rest of the one at `second`."""
    kind = emit.vector(8, LINE)
    lines = emit.load(builder, first, kind), emit.load(builder, second, kind)
    early = emit.load(builder, early_mask(builder, cut), kind)
    emit_line(builder, emit_splice(builder, *lines, early), dst, stream)


def early_mask(builder: Builder, cut: Value) -> Value:
    """Return the address of a line whose first `cut` bytes are all ones, and the rest zero."""
    ramp = ir.ArrayType(I8, 2 * LINE)(bytearray(b"\xff" * LINE + b"\x00" * LINE))
    masks = cgutils.global_constant(builder, builder.module.get_unique_name("ramp"), ramp)
    return builder.add(builder.ptrtoint(masks, I64), builder.sub(I64(LINE), cut))


def counting(builder: Builder, element: int) -> Value:
    """Return the address of two lines of integers of `element` bytes, which count from 0."""
    count = 2 * LINE // element
    numbers = ir.ArrayType(ir.IntType(8 * element), count)(list(range(count)))
    table = cgutils.global_constant(builder, builder.module.get_unique_name("counting"), numbers)
    table.align = LINE
    return builder.ptrtoint(table, I64)


def emit_splice(builder: Builder, first: Value, second: Value, early: Value) -> Value:
    # Not a select, which becomes a masked load and stalls on a recent store.
    return builder.or_(builder.and_(first, early), builder.and_(second, builder.not_(early)))
