"""Writing LLVM instructions, and calling them from `njit` code."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from jittensor_kernels.cpu.host import LANE
from jittensor_kernels.cpu.native.compiler import OPTIONS
from jittensor_kernels.cpu.records import WORD

Builder: TypeAlias = Any
Value: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def helper(function: Function) -> Function:
    """Make a function of integers callable from kernels. It compiles once, for int64."""
    dispatcher = numba.njit(no_cfunc_wrapper=True, forceinline=True, **OPTIONS)(function)
    arguments = (types.int64,) * function.__code__.co_argcount

    def typer(context: Any, *given: Any) -> Any:
        dispatcher.compile(arguments)
        compiled = dispatcher.overloads[arguments]

        def lower(context: Any, builder: Builder, signature: Any, packed: Any) -> Value:
            context.add_linking_libs([compiled.library])
            values = _as_int64(context, builder, given, packed[0])
            _, result = context.call_internal_no_propagate(
                builder, compiled.fndesc, compiled.signature, values
            )
            return result

        return compiled.signature.return_type(types.StarArgTuple.from_types(given)), lower

    return cast(Function, intrinsic(typer))


def instructions(emit: Callable[..., Value]) -> Callable[..., int]:
    """Make `emit(builder, *int64 values)` callable from kernels. It returns an int64 or nothing."""

    def typer(context: Any, *given: Any) -> Any:
        def lower(context: Any, builder: Builder, signature: Any, packed: Any) -> Value:
            result = emit(builder, *_as_int64(context, builder, given, packed[0]))
            return I64(0) if result is None else result

        return types.int64(types.StarArgTuple.from_types(given)), lower

    return cast(Callable[..., int], intrinsic(typer))


def _as_int64(context: Any, builder: Builder, given: Sequence[Any], packed: Value) -> list[Value]:
    values = cgutils.unpack_tuple(builder, packed, len(given))
    return [
        context.cast(builder, value, kind, types.int64)
        for value, kind in zip(values, given, strict=True)
    ]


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
    """Call one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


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
