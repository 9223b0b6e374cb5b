"""Writing LLVM instructions."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

from jittensor_kernels.cpu.host import LANE
from jittensor_kernels.record import WORD

Builder: TypeAlias = Any
Value: TypeAlias = Any

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)

Emitter = Callable[..., Value]
"""`emitter(builder, *int64 values)` writes instructions, and returns an int64 or nothing."""


class Routine(NamedTuple):
    """Vector code for one kind of processor, as a C function that takes so many int64.

    It cannot be an intrinsic, since Numba would compile that for the processor that it runs on.
    A kernel is given the routine's address as a constant instead, and LLVM then inlines the call.
    """

    emitter: Emitter
    arguments: int


def vector(item: int, nbytes: int) -> Any:
    """The type of `nbytes` bytes as integers of `item` bytes."""
    return ir.VectorType(ir.IntType(8 * item), nbytes // item)


def pointer(builder: Builder, address: Value, kind: Any, offset: int = 0) -> Value:
    return builder.inttoptr(builder.add(address, I64(offset)), kind.as_pointer())


def load(builder: Builder, address: Value, kind: Any, offset: int = 0) -> Value:
    return builder.load(pointer(builder, address, kind, offset), align=1)


def entry(builder: Builder, table: Value, number: int) -> Value:
    return load(builder, table, I64, number * WORD)


def store(
    builder: Builder, value: Value, address: Value, offset: int = 0, stream: bool = False
) -> None:
    """Store anywhere or, with `stream`, past the cache to an address aligned to the value."""
    target = pointer(builder, address, value.type, offset)
    if not stream:
        builder.store(value, target, align=1)
        return
    nbytes = value.type.count * value.type.element.width // 8
    # The stated alignment also keeps LLVM from merging this with a plain store on another branch.
    instruction = builder.store(value, target, align=max(nbytes, LANE))
    instruction.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


def shuffle(builder: Builder, first: Value, second: Value, picks: Iterable[int | None]) -> Value:
    """Pick elements of `first` followed by `second`. A pick of None may be anything."""
    elements = [I32(ir.Undefined if pick is None else pick) for pick in picks]
    mask = ir.VectorType(I32, len(elements))(0)
    result = builder.shuffle_vector(first, second, mask)
    mask.constant = elements  # Only now, since llvmlite's check refuses an undefined pick.
    return result


def join(builder: Builder, parts: list[Value]) -> Value:
    """Put a power of two of equal vectors end to end."""
    while len(parts) > 1:
        picks = range(2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, first, second, picks) for first, second in pairs]
    return parts[0]


def call(builder: Builder, name: str, result: Any, *arguments: Value) -> Value:
    """Call a function by name, such as one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def prefetch(builder: Builder, address: Value, offset: int = 0, write: bool = False) -> None:
    """Start fetching a line into the cache. It never faults."""
    target = pointer(builder, address, I8, offset)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), target, I32(int(write)), I32(3), I32(1))


def word(nbytes: int) -> Any:
    """The type that moves `nbytes`, a power of two, in one access."""
    return ir.IntType(8 * nbytes) if nbytes <= WORD else vector(WORD, nbytes)


@contextlib.contextmanager
def counted_loop(builder: Builder, count: Value, unroll: int) -> Iterator[Value]:
    """Loop `count` times, at least once. Scalar: LLVM would vectorise it with slow gathers."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    counter = builder.phi(I64)
    yield counter
    following = builder.add(counter, I64(1))
    counter.add_incoming(I64(0), before)
    counter.add_incoming(following, builder.block)
    branch = builder.cbranch(builder.icmp_signed("<", following, count), body, after)
    module = builder.module
    hints = [
        module.add_metadata([ir.MetaDataString(module, f"llvm.loop.{name}"), I32(value)])
        for name, value in (("unroll.count", unroll), ("isvectorized", 1))
    ]
    # A loop's metadata must name itself first, so it is made unique and then tied up.
    loop = module.add_metadata([ir.MetaDataString(module, f"{builder.function.name}{body.name}")])
    loop.operands = (loop, *hints)
    branch.set_metadata("llvm.loop", loop)
    builder.position_at_end(after)


@contextlib.contextmanager
def stepped_loop(builder: Builder, extent: Value, step: int) -> Iterator[Value]:
    """Yield where each `step` starts in at least so many. The last overlaps the one before."""
    count = builder.udiv(builder.add(extent, I64(step - 1)), I64(step))
    last = builder.sub(extent, I64(step))
    with counted_loop(builder, count, unroll=1) as number:
        yield call(builder, "llvm.smin.i64", I64, builder.mul(number, I64(step)), last)


def log2(builder: Builder, count: Value) -> Value:
    """Return the position of the highest bit of a positive count."""
    return builder.sub(I64(63), builder.ctlz(count, ir.IntType(1)(0)))


def clamped(builder: Builder, index: Value, bound: Value) -> Value:
    """Count a negative index from the end, and hold any other below `bound`."""
    before = builder.block
    with builder.if_then(builder.icmp_unsigned(">=", index, bound), likely=False):
        last, outside = builder.sub(bound, I64(1)), builder.block
        fixed = call(builder, "llvm.umin.i64", I64, builder.add(index, bound), last)
    position = builder.phi(I64)
    position.add_incoming(index, before)
    position.add_incoming(fixed, outside)
    return position


def define(module: Any, name: str, routine: Routine) -> Any:
    """Add a routine to a module as a function, and return that."""
    function = ir.Function(module, ir.FunctionType(I64, [I64] * routine.arguments), name)
    builder = ir.IRBuilder(function.append_basic_block())
    result = routine.emitter(builder, *function.args)
    builder.ret(I64(0) if result is None else result)
    return function
