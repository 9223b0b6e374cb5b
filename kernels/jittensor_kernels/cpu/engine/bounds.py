"""Checks that indices are within bounds. As a kernel, it lets threads share a long run of them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import intrinsic, njit_inline
from jittensor_kernels.cpu.records import CHECKED_INDICES, Job
from jittensor_kernels.move import NUMBERS
from jittensor_kernels.record import WORD, Words

BLOCK_BYTES = 128
"""Of dense indices, that are checked together."""

_SIGNED = sum(1 << NUMBERS.index(f"int{bits}") for bits in (8, 16, 32, 64))


@intrinsic
def _run_is_within(
    builder: Builder, start: Value, count: Value, step: Value, *more: Value
) -> Value:
    """Say whether indices of `size` bytes, plus `shift`, are all at most `most` in that width."""
    size, shift, most = more
    verdict = builder.append_basic_block()
    cases = builder.switch(size, verdict)
    outcomes = [(I64(0), builder.block)]

    def scan(kind: Any, times: Value, offset: Callable[[Value], Value]) -> None:
        added, limit = (_spread(builder, value, kind) for value in (shift, most))
        with emit.counted_loop(builder, times, unroll=1) as number:
            indices = emit.load(builder, builder.add(start, offset(number)), kind)
            beyond = builder.icmp_unsigned(">", builder.add(indices, added), limit)
            name = f"llvm.vector.reduce.or.v{kind.count}i1"
            with builder.if_then(emit.call(builder, name, ir.IntType(1), beyond), likely=False):
                outcomes.append((I64(0), builder.block))
                builder.branch(verdict)
        outcomes.append((I64(1), builder.block))
        builder.branch(verdict)

    def of_block(number: Value) -> Value:
        last = builder.sub(builder.mul(count, size), I64(BLOCK_BYTES))
        return emit.call(builder, "llvm.smin.i64", I64, builder.mul(number, I64(BLOCK_BYTES)), last)

    for width in 1, 2, 4, 8:
        cases.add_case(width, block := builder.append_basic_block())
        builder.position_at_end(block)
        per_block = BLOCK_BYTES // width
        is_dense = builder.icmp_signed("==", step, size)
        with builder.if_then(
            builder.and_(is_dense, builder.icmp_signed(">=", count, I64(per_block)))
        ):
            blocks = builder.udiv(builder.add(count, I64(per_block - 1)), I64(per_block))
            scan(emit.vector(width, BLOCK_BYTES), blocks, of_block)
        scan(emit.vector(width, width), count, lambda number: builder.mul(number, step))
    builder.position_at_end(verdict)
    is_within = builder.phi(I64)
    for outcome in outcomes:
        is_within.add_incoming(*outcome)
    return is_within


def _spread(builder: Builder, value: Value, kind: Any) -> Value:
    one = builder.insert_element(kind(None), builder.trunc(value, kind.element), I64(0))
    return emit.shuffle(builder, one, one, [0] * kind.count)


@njit_inline
def _negatives(number: int, bound: int) -> int:
    return bound if _SIGNED >> number & 1 else 0


@njit_inline
def type_is_within(size: int, number: int, bound: int) -> bool:
    """Whether every value of type `NUMBERS[number]` is a valid index."""
    return size < WORD and (bound + _negatives(number, bound)) >> 8 * size != 0


@njit_inline
def are_within(start: int, count: int, step: int, size: int, number: int, bound: int) -> bool:
    """Check a run of indices whose type is not within a positive bound already."""
    shift = _negatives(number, bound)
    return _run_is_within(start, count, step, size, shift, bound + shift - 1) != 0


@njit_inline
def _check(
    job: Job, src: int, verdict: int, _: int, __: int, ___: int, start: int, stop: int
) -> None:
    move, first = job.move, start * CHECKED_INDICES
    count, step = min(stop * CHECKED_INDICES, move.loops.extent) - first, move.loops.src
    if not are_within(
        src + first * step, count, step, move.itemsize, move.index_number, move.bound
    ):
        Words(verdict)[0] = 1


def build(host: Host) -> Callable[..., object]:
    return _check
