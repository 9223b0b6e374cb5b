"""The machine code that a call adds to a user's function: it describes arrays and calls `enter`.

It holds no address, so Numba can cache it. It asks Python for its `CallSite` when it first runs.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from jittensor._numba.call_sites import Types, find_site
from jittensor_kernels.entry.compiled_calls import Request
from jittensor_kernels.record import fields

_WORD = ir.IntType(64)


def entrance(site: Types, rank: int) -> Any:
    """Return the intrinsic `enter(arrays, table, numbers, indices, out)` for a call's types.

    `arrays` is a tuple, or else a list whose descriptions are the rows of `table`. `numbers` is a
    tuple or an array of int64. It gives a ticket or 0, and without `out` the shape of the result.
    """
    result = types.Tuple(
        [types.int64, types.UniTuple(types.int64, rank) if rank else types.Tuple([])]
    )

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays, table, numbers, indices, out = zip(signature.args, values, strict=True)
        shape = cgutils.alloca_once(builder, _WORD, size=max(rank, 1))
        words = {"is_new": _WORD(int(site.out is None)), "shape": builder.ptrtoint(shape, _WORD)}
        if table[0] == types.none:
            each = zip(arrays[0], cgutils.unpack_tuple(builder, arrays[1]), strict=True)
            described = [word for x in each for word in _description(context, builder, *x)]
            words |= {"inputs": _stored(builder, described), "input_count": _WORD(len(arrays[0]))}
        else:
            words["inputs"], words["input_count"] = _rows(context, builder, *table)
        if isinstance(numbers[0], types.Array):
            words["numbers"], words["number_count"] = _rows(context, builder, *numbers)
        else:
            each = zip(cgutils.unpack_tuple(builder, numbers[1]), numbers[0], strict=True)
            integers = [_saturated(context, builder, *number) for number in each]
            words |= {"numbers": _stored(builder, integers), "number_count": _WORD(len(integers))}
        for name, x in ("indices", indices), ("out", out):
            is_given = x[0] != types.none
            words[name] = (
                _stored(builder, _description(context, builder, *x)) if is_given else _WORD(0)
            )
        ticket = _call(context, builder, site, _stored(builder, map(words.get, fields(Request))))
        sizes = [builder.load(builder.gep(shape, [_WORD(axis)])) for axis in range(rank)]
        return context.make_tuple(
            builder, result, [ticket, context.make_tuple(builder, result[1], sizes)]
        )

    def enter(context: Any, arrays: Any, table: Any, numbers: Any, indices: Any, out: Any) -> Any:
        return result(arrays, table, numbers, indices, out), write

    return intrinsic(enter)


@intrinsic  # type: ignore[untyped-decorator]
def describe(context: Any, x: Any, row: Any) -> Any:
    """Write the description of an array into a dense array of int64."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(row)(context, builder, values[1]).data
        for number, word in enumerate(_description(context, builder, x, values[0])):
            builder.store(word, builder.gep(data, [_WORD(number)]))

    return types.none(x, row), write


def _description(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    x = context.make_array(kind)(context, builder, value)
    pointers = [builder.ptrtoint(pointer, _WORD) for pointer in (x.parent, x.data)]
    sizes = [cgutils.unpack_tuple(builder, each, kind.ndim) for each in (x.shape, x.strides)]
    return [_WORD(kind.ndim), *pointers, *sizes[0], *sizes[1]]


def _rows(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, Any]:
    """Return the address and the length of a dense array."""
    x = context.make_array(kind)(context, builder, value)
    return builder.ptrtoint(x.data, _WORD), builder.extract_value(x.shape, 0)


def _saturated(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A uint64 that is too large must stay out of range, and not count from the end."""
    word = context.cast(builder, value, kind, types.int64)
    is_wrapped = builder.icmp_signed("<", word, _WORD(0))
    return word if kind.signed else builder.select(is_wrapped, _WORD(2**63 - 1), word)


def _stored(builder: Any, words: Iterable[Any]) -> Any:
    """Put words on the stack, and return their address."""
    words = list(words)
    space = cgutils.alloca_once(builder, _WORD, size=max(len(words), 1))
    for number, word in enumerate(words):
        builder.store(word, builder.gep(space, [_WORD(number)]))
    return builder.ptrtoint(space, _WORD)


def _call(context: Any, builder: Any, site: Types, request: Any) -> Any:
    """Call the site's `enter`, which is its first field, and return a ticket or 0."""
    slot = cgutils.add_global_variable(builder.module, _WORD, "jittensor.site")
    slot.linkage, slot.initializer = "internal", _WORD(0)
    found = cgutils.alloca_once_value(builder, builder.load_atomic(slot, "acquire", 8))
    with builder.if_then(builder.icmp_signed("<=", builder.load(found), _WORD(0)), likely=False):
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        function, argument = (
            python.unserialize(python.serialize_object(x)) for x in (find_site, site)
        )
        is_loaded = builder.and_(*[cgutils.is_not_null(builder, x) for x in (function, argument)])
        with builder.if_then(is_loaded):
            address = python.call_function_objargs(function, [argument])
            builder.store(python.long_as_longlong(address), found)
            python.decref(address)
        python.decref(function)
        python.decref(argument)
        python.err_clear()
        python.gil_release(gil)
        builder.store_atomic(builder.load(found), slot, "release", 8)
    address = builder.load(found)
    # 0 would mean that Python failed before it could keep an error. -1 is a ticket for that.
    is_lost = builder.icmp_signed("==", address, _WORD(0))
    ticket = cgutils.alloca_once_value(
        builder, builder.select(is_lost, _WORD(-1), builder.neg(address))
    )
    with builder.if_then(builder.icmp_signed(">", address, _WORD(0)), likely=True):
        kind = ir.FunctionType(_WORD, [_WORD, _WORD]).as_pointer()
        enter = builder.load(builder.inttoptr(address, kind.as_pointer()))
        builder.store(builder.call(enter, [address, request]), ticket)
    return builder.load(ticket)
