"""`run(source, shape, dtype, out, scaling, allocate, queue, checked)`: one whole call.

It checks everything, makes the result unless `out` is given, binds the moves, runs them, and
returns the result. Or it raises `Refusal`, and nothing is written. All but `source` may be None:

    shape      by default the source's own
    dtype      by default that of `out`, or else the source's
    scaling    (pairs, numbering, origin). The numbering is the source again, made of arrays whose
               addresses count pairs from `origin`; or an axis of a bare source; or None
    allocate   takes a shape and a dtype, and returns the result. An integer is the size from which
               a NumPy result is aligned. A pair is the address of an `Exchange`, which makes a
               small result, and a function for the rest
    queue      takes the first move's address and the result, in place of the CPU's engine
    checked    False if the caller has made sure that `out` overlaps neither itself nor an input.
               True if the call also needs no paging, whatever its size
"""

from collections.abc import Callable

from jittensor_kernels.cpu.emit import I64, Builder, Value
from jittensor_kernels.cpu.engine.cpython import (
    VOID,
    c_function,
    decref,
    free,
    integer_value,
    new_integer,
    vectorcall,
)
from jittensor_kernels.cpu.engine.workspace import clear
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import intrinsic, njit, njit_inline
from jittensor_kernels.cpu.moves import BoundMove
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.binding import (
    Binding,
    Part,
    numbering_at,
    pass_from,
)
from jittensor_kernels.entry.native.borders import bind_padded, bind_ragged, measure_ragged
from jittensor_kernels.entry.native.mapped import may_be_mapped, needs_paging
from jittensor_kernels.entry.native.objects import (
    array,
    call_for_byte,
    call_for_word,
    clear_error,
    dict_entry,
    dtype_struct,
    entries,
    integers_of,
    kept,
    known_of,
    length,
    new_array,
    new_view,
    rank_of,
    span,
    tuple_of,
    type_of,
)
from jittensor_kernels.entry.native.picks import bind_pick, measure_along, measure_pick
from jittensor_kernels.entry.native.sources import (
    FLATTENED,
    bind_join,
    bind_pieces,
    bind_whole,
    measure_join,
    pieces_of,
)
from jittensor_kernels.record import WORD, Record, Words, fields
from jittensor_kernels.structs import (
    ALIGNMENT,
    HOLDS_OBJECTS,
    LARGE_TENSOR_BYTES,
    MAX_RANK,
    WRITEABLE,
    ArrayStruct,
    Exchange,
    Known,
    PadMode,
    Reason,
    SourceForm,
)

BARE = -1
MAX_BYTES = 2**63 - 1 - ALIGNMENT
STACK_BYTES = 4096
FIRST_AT = fields(Binding)["first"][0]
BOOL, SIGNED, UNSIGNED = b"biu"

set_error = c_function("PyErr_SetObject", VOID)
shape_space = stack_space((2 * MAX_RANK + 4) * WORD)
axis_space = stack_space(MAX_RANK * WORD)
array_space = stack_space(ArrayStruct.nbytes)
argument_space = stack_space(3 * WORD)
move_space = stack_space(STACK_BYTES)


class Arguments(Record):
    source: int
    shape: int
    dtype: int
    out: int
    scaling: int
    allocate: int
    queue: int
    checked: int


class Attempt(Binding):
    form: int
    inputs: Words
    input_count: int
    axis: int
    result: int
    held: int
    """The pieces or the border, which own constants that the moves read."""
    wanted: Part
    """The rank and shape that the result must have."""


attempt_space, part_space = stack_space(Attempt.nbytes), stack_space(Part.nbytes)


@intrinsic
def _product(builder: Builder, first: Value, second: Value) -> Value:
    """Multiply two sizes. The product is negative if one is, or if it overflows."""
    outcome = builder.smul_with_overflow(first, second)
    is_negative = builder.icmp_signed("<", builder.or_(first, second), I64(0))
    is_bad = builder.or_(builder.extract_value(outcome, 1), is_negative)
    return builder.select(is_bad, I64(-1), builder.extract_value(outcome, 0))


@njit_inline
def _are_equivalent(known: Known, dtype: int, other: int) -> bool:
    return dtype == other or call_for_byte(known.are_equivalent, dtype, other) != 0


@njit_inline
def _measure(attempt: Attempt, given: Arguments) -> Reason:
    """Find the inputs, and the shape of the result."""
    known, wanted, source = attempt.known, attempt.wanted, entries(given.source)
    attempt.form = integer_value(source[0]) if type_of(given.source) == known.tuple_type else BARE
    if attempt.form == BARE:
        attempt.inputs, attempt.input_count = Words(given.address), 1
    elif attempt.form < SourceForm.JOIN:
        attempt.inputs, attempt.input_count = Words(source.address + WORD), 1
    else:
        attempt.inputs, attempt.input_count = entries(source[1]), length(source[1])
    x, stacks = array(attempt.inputs[0]), attempt.form == SourceForm.STACK
    if attempt.form == SourceForm.PUT:
        x = array(source[4])
    if attempt.form == BARE or attempt.form == SourceForm.PUT or attempt.form >= SourceForm.RAGGED:
        wanted.rank = rank_of(x) if given.shape == known.none else length(given.shape)
        if given.shape == known.none:
            for axis in range(wanted.rank):
                wanted.shape[axis] = x.shape[axis]
        elif wanted.rank <= MAX_RANK:
            integers_of(given.shape, wanted.shape)
            clear_error()  # A size that does not fit is -1, which is refused as too big.
        if attempt.form == SourceForm.RAGGED:
            return measure_ragged(attempt, source[1], source[3], given.shape != known.none, wanted)
        if attempt.form != SourceForm.PUT:
            return Reason.NONE
    attempt.axis = FLATTENED
    if source[2] != known.none:
        attempt.axis = integer_value(source[2])
        if not 0 <= attempt.axis < rank_of(x) + stacks:
            return Reason.AXIS
    if attempt.form >= SourceForm.JOIN:
        return measure_join(attempt, source[1], attempt.axis, stacks, wanted)
    if attempt.form == SourceForm.ALONG:
        return measure_along(x, attempt.axis, array(source[3]), wanted)
    if attempt.form == SourceForm.PICK:
        measure_pick(x, attempt.axis, array(source[3]), wanted)
    return Reason.NONE


@njit_inline
def _choose_dtype(attempt: Attempt, given: Arguments) -> Reason:
    known, own = attempt.known, array(attempt.inputs[0]).dtype
    attempt.dtype = own if given.dtype == known.none else given.dtype
    like = entries(given.source)[4] if attempt.form == SourceForm.PUT else known.none
    like = like if given.out == known.none else given.out
    if like != known.none:
        attempt.dtype = array(like).dtype
        if given.dtype != known.none and not _are_equivalent(known, given.dtype, attempt.dtype):
            return Reason.OUT_DTYPE
    is_chosen = given.dtype != known.none or like != known.none
    if (dtype_struct(own).flags | dtype_struct(attempt.dtype).flags) & HOLDS_OBJECTS:
        return Reason.OBJECTS
    for number in range(attempt.input_count):
        dtype, attempt.culprit = array(attempt.inputs[number]).dtype, number
        if not is_chosen and not _are_equivalent(known, dtype, own):
            return Reason.MIXED_DTYPES
    kind = dtype_struct(own).letters & 0xFF
    is_whole = (kind == BOOL) | (kind == SIGNED) | (kind == UNSIGNED)
    if attempt.pairs.address and not is_chosen and is_whole:
        return Reason.SCALED_INTEGERS
    # Even an empty input must be convertible.
    for number in range(attempt.input_count if is_chosen or attempt.pairs.address else 0):
        dtype = array(attempt.inputs[number]).dtype
        converts = dtype != attempt.dtype or attempt.pairs.address != 0
        if converts and dtype != attempt.passed_dtype and not pass_from(attempt, dtype):
            return Reason.RAISED
    return Reason.NONE


@njit_inline
def _is_nested(x: ArrayStruct, itemsize: int) -> bool:
    """Say whether each axis steps over all of the smaller ones, as almost every array's does."""
    for axis in range(rank_of(x)):
        covered, step = itemsize, abs(x.strides[axis])
        for other in range(rank_of(x)):
            if other != axis and abs(x.strides[other]) <= step:
                covered += abs(x.strides[other]) * (x.shape[other] - 1)
        if x.shape[axis] > 1 and step < covered:
            return False
    return True


@njit_inline
def _take_out(attempt: Attempt, given: Arguments, nbytes: int) -> Reason:
    out, wanted, itemsize = array(given.out), attempt.wanted, dtype_struct(attempt.dtype).itemsize
    if not out.flags & WRITEABLE:
        return Reason.READ_ONLY
    if rank_of(out) != wanted.rank:
        return Reason.OUT_SHAPE
    for axis in range(wanted.rank):
        if out.shape[axis] != wanted.shape[axis]:
            return Reason.OUT_SHAPE
    if nbytes and given.checked == attempt.known.none:
        if not _is_nested(out, itemsize):
            return Reason.MAY_OVERLAP
        attempt.out_low, attempt.out_high = span(
            out.data, wanted.rank, out.shape, out.strides, itemsize
        )
    if attempt.minds_files and may_be_mapped(attempt.known, attempt.exchange, out):
        attempt.out_may_be_mapped = attempt.any_may_be_mapped = True
    attempt.result = kept(given.out)
    return Reason.NONE


@njit_inline
def _new_tensor(attempt: Attempt, exchange: Exchange) -> int:
    """Return a view whose base is a new tensor of another library's, or 0."""
    known, wanted, words = attempt.known, attempt.wanted, Words(argument_space())
    words[2], steps, step = dict_entry(exchange.own_dtypes, attempt.dtype), Words(axis_space()), 1
    for axis in range(wanted.rank - 1, -1, -1):
        steps[axis], step = step, step * wanted.shape[axis]
    words[0] = tuple_of(wanted.rank, wanted.shape) if words[2] else 0
    words[1] = tuple_of(wanted.rank, steps) if words[0] else 0
    tensor = vectorcall(exchange.empty, words, 3, 0) if words[1] else 0
    decref(words[0])
    decref(words[1])
    if not tensor:
        return 0
    storage = Words(Words(tensor + exchange.body_at)[0] + exchange.storage_at)[0]
    data, rank, shape = Words(storage + exchange.start_at)[0], wanted.rank, wanted.shape
    view = new_view(
        known, known.ndarray_type, attempt.dtype, rank, shape, Words(0), data, WRITEABLE, tensor
    )
    decref(tensor)
    return view


@njit_inline
def _allocate(attempt: Attempt, allocate: int, nbytes: int) -> int:
    known, wanted, words = attempt.known, attempt.wanted, Words(argument_space())
    if type_of(allocate) == known.tuple_type:
        exchange, allocate = Exchange(integer_value(entries(allocate)[0])), entries(allocate)[1]
        result = _new_tensor(attempt, exchange) if 0 < nbytes < LARGE_TENSOR_BYTES else 0
        if result:
            return result
        clear_error()
    if type_of(allocate) != known.int_type:
        words[0], words[1] = tuple_of(wanted.rank, wanted.shape), attempt.dtype
        result = vectorcall(allocate, words, 2, 0) if words[0] else 0
        decref(words[0])
        return result
    # NumPy would give strings of no length one character, unless they are a view.
    if nbytes < integer_value(allocate) and dtype_struct(attempt.dtype).itemsize:
        return new_array(known, attempt.dtype, wanted.rank, wanted.shape)
    words[0] = nbytes + ALIGNMENT
    raw = new_array(known, known.uint8, 1, words)
    if not raw:
        return 0
    data = (array(raw).data + ALIGNMENT - 1) & -ALIGNMENT
    result = new_view(
        known,
        known.ndarray_type,
        attempt.dtype,
        wanted.rank,
        wanted.shape,
        Words(0),
        data,
        WRITEABLE,
        raw,
    )
    decref(raw)
    return result


@njit_inline
def _make_result(attempt: Attempt, given: Arguments) -> Reason:
    wanted, itemsize = attempt.wanted, dtype_struct(attempt.dtype).itemsize
    if wanted.rank > MAX_RANK:
        return Reason.TOO_BIG
    # An empty array still has strides, so its other axes count.
    most, is_empty = itemsize if itemsize else 1, itemsize == 0
    for axis in range(wanted.rank):
        most = _product(most, wanted.shape[axis] if wanted.shape[axis] else 1)
        is_empty |= wanted.shape[axis] == 0
    if not 0 <= most <= MAX_BYTES:
        return Reason.TOO_BIG
    if given.out != attempt.known.none:
        return _take_out(attempt, given, 0 if is_empty else most)
    attempt.result = _allocate(attempt, given.allocate, 0 if is_empty else most)
    return Reason.NONE if attempt.result else Reason.RAISED


@njit_inline
def _bind(attempt: Attempt, given: Arguments, numbering: int) -> Reason:
    x, source, result = array(attempt.inputs[0]), entries(given.source), array(attempt.result)
    if attempt.form == BARE:
        if not numbering or type_of(numbering) != attempt.known.int_type:
            return bind_whole(attempt, x, numbering_at(numbering), result, True)
        along, scaled = ArrayStruct(array_space()), integer_value(numbering)
        along.data, along.rank, along.strides = attempt.numbers, x.rank, Words(axis_space())
        for axis in range(rank_of(x)):
            along.strides[axis] = axis == scaled
        return bind_whole(attempt, x, along, result, True)
    inputs = entries(numbering)[1] if numbering else 0
    if attempt.form == SourceForm.PUT and (
        given.out == attempt.known.none or array(source[4]).data != result.data
    ):
        reason = bind_whole(attempt, array(source[4]), ArrayStruct(0), result, False)
        if reason != Reason.NONE:
            return reason
    if attempt.form < SourceForm.JOIN:
        indices, on_host = array(source[3]), type_of(source[3]) == attempt.known.ndarray_type
        return bind_pick(
            attempt, attempt.form, x, numbering_at(inputs), attempt.axis, indices, on_host, result
        )
    if attempt.form == SourceForm.RAGGED or attempt.form == SourceForm.PADDED:
        mode = integer_value(source[3]) if attempt.form == SourceForm.PADDED else 0
        border, words = ArrayStruct(0), Words(argument_space())
        if mode == PadMode.CONSTANT:
            words[0], words[1] = source[5], attempt.result
            attempt.held = vectorcall(source[4], words, 2, 0)
            if not attempt.held:
                return Reason.RAISED
            border = array(attempt.held)
        if attempt.form == SourceForm.RAGGED:
            return bind_ragged(attempt, source[1], inputs, integer_value(source[2]), border, result)
        own = numbering_at(entries(inputs)[0] if inputs else 0)
        return bind_padded(attempt, x, own, source[2], mode, border, result)
    if attempt.form != SourceForm.CUT:
        return bind_join(
            attempt, source[1], inputs, attempt.axis, attempt.form == SourceForm.STACK, result
        )
    attempt.held = pieces_of(source[2], attempt.result)
    numbered = pieces_of(entries(numbering)[2], attempt.result) if numbering and attempt.held else 0
    if not attempt.held or (numbering and not numbered):
        return Reason.RAISED
    reason = bind_pieces(attempt, attempt.held, numbered)
    decref(numbered)
    return reason


@njit_inline
def _start(attempt: Attempt, queue: int) -> Reason:
    known = attempt.known
    if attempt.any_may_be_mapped and needs_paging(known, attempt.first):
        return Reason.NEEDS_PAGING
    if queue == known.none:
        outcome = call_for_word(known.execute, known.engine, attempt.first, attempt.openmp)
        return Reason.RAISED if outcome < 0 else Reason.NONE
    words = Words(argument_space())
    words[0], words[1] = new_integer(attempt.first.address), attempt.result
    outcome = vectorcall(queue, words, 2, 0) if words[0] else 0
    decref(words[0])
    decref(outcome)
    return Reason.NONE if outcome else Reason.RAISED


@njit_inline
def _attempt(attempt: Attempt, given: Arguments) -> Reason:
    numbering = 0
    if type_of(given.allocate) == attempt.known.tuple_type:
        attempt.exchange = Exchange(integer_value(entries(given.allocate)[0]))
        attempt.openmp = attempt.exchange.openmp
    is_checked = given.checked != attempt.known.none and given.checked != attempt.known.false
    attempt.minds_files = given.queue == attempt.known.none and not is_checked
    if given.scaling != attempt.known.none:
        scaling = entries(given.scaling)
        attempt.pairs, attempt.numbers = array(scaling[0]), integer_value(scaling[2])
        numbering = 0 if scaling[1] == attempt.known.none else scaling[1]
    reason = _measure(attempt, given)
    if reason == Reason.NONE:
        reason = _choose_dtype(attempt, given)
    if reason == Reason.NONE:
        reason = _make_result(attempt, given)
    if reason == Reason.NONE:
        reason = _bind(attempt, given, numbering)
    return _start(attempt, given.queue) if reason == Reason.NONE else reason


@njit
def _refuse(attempt: Attempt, reason: Reason) -> None:
    """Raise `Refusal(reason, culprit, rank, *shape)`."""
    words, rank = Words(attempt.wanted.shape.address - 3 * WORD), attempt.wanted.rank
    words[0], words[1], words[2] = reason, attempt.culprit, rank
    details = tuple_of(3 + (rank if rank <= MAX_RANK else 0), words)
    if details:
        set_error(attempt.known.refusal_type, details)
        decref(details)


@njit_inline
def enter(bound: int, given: Arguments, _: int) -> int:
    attempt = Attempt(attempt_space())
    clear(attempt.address, Attempt.nbytes)
    attempt.known, attempt.wanted = known_of(bound), Part(part_space())
    attempt.wanted.rank, attempt.wanted.shape = 0, Words(shape_space() + 3 * WORD)
    attempt.room, attempt.block_bytes = move_space(), STACK_BYTES
    # `following` is a move's first field, so the first move is linked like every other.
    attempt.room_end, attempt.last = (
        attempt.room + STACK_BYTES,
        BoundMove(attempt.address + FIRST_AT),
    )
    reason = _attempt(attempt, given)
    while attempt.blocks:
        block, attempt.blocks = attempt.blocks, Words(attempt.blocks)[0]
        free(block)
    if attempt.held:
        decref(attempt.held)
    if reason == Reason.NONE:
        return attempt.result
    decref(attempt.result)
    if reason != Reason.RAISED:
        _refuse(attempt, reason)
    return 0


def build(host: Host) -> Callable[..., object]:
    return enter
