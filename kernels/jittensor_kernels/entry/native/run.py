"""`run(source, shape, dtype, out, scaling, allocate, queue, checked)`: one whole call.

It checks everything, makes the result unless `out` is given, binds the moves, runs them, and
returns the result. Or it raises `Refusal`, and nothing is written. All but `source` may be None:

    shape      by default the source's own
    dtype      by default that of `out`, or else the source's
    scaling    (pairs, coef_index, origin). The index is the source again, made of arrays whose
               addresses count pairs from `origin`; or an axis of a bare source; or None
    allocate   takes a shape and a dtype, and returns the result. An integer is the size from which
               a NumPy result is aligned. A pair is the address of an `Exchange`, which makes a
               small result, and a function for the rest
    queue      takes the first move's address and the result, in place of the CPU's engine
    checked    False if the caller has made sure that `out` overlaps neither itself nor an input.
               True if the call also needs no paging, whatever its size
"""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.cpython import (
    VOID,
    c_function,
    decref,
    integer_value,
    new_integer,
    vectorcall,
)
from jittensor_kernels.cpu.engine.workspace import clear
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.allocation import allocate, use_library_of
from jittensor_kernels.entry.native.binding import (
    Binding,
    Part,
    coef_index_at,
    pass_from,
)
from jittensor_kernels.entry.native.borders import bind_padded, bind_ragged, measure_ragged
from jittensor_kernels.entry.native.lifetime import (
    STACK_BYTES,
    close_binding,
    open_binding,
    start_engine,
    take_out,
)
from jittensor_kernels.entry.native.objects import (
    array,
    call_for_byte,
    clear_error,
    dtype_struct,
    entries,
    integers_of,
    kept,
    known_of,
    length,
    rank_of,
    result_bytes,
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
from jittensor_kernels.record import WORD, Record, Words
from jittensor_kernels.structs import (
    HOLDS_OBJECTS,
    MAX_RANK,
    ArrayStruct,
    Known,
    PadMode,
    Reason,
    SourceForm,
)

BARE = -1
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
            return Reason.BY_MEMBERS if attempt.parts < 0 else Reason.RAISED
    return Reason.NONE


@njit_inline
def _make_result(attempt: Attempt, given: Arguments) -> Reason:
    wanted, known = attempt.wanted, attempt.known
    nbytes = result_bytes(wanted.rank, wanted.shape, dtype_struct(attempt.dtype).itemsize)
    if nbytes < 0:
        return Reason.TOO_BIG
    if given.out != known.none:
        attempt.result = kept(given.out)
        return take_out(attempt, array(given.out), wanted, nbytes * (given.checked == known.none))
    attempt.result = allocate(attempt, wanted, given.allocate, nbytes)
    return Reason.NONE if attempt.result else Reason.RAISED


@njit_inline
def _bind(attempt: Attempt, given: Arguments, coef_index: int) -> Reason:
    x, source, result = array(attempt.inputs[0]), entries(given.source), array(attempt.result)
    if attempt.form == BARE:
        if not coef_index or type_of(coef_index) != attempt.known.int_type:
            return bind_whole(attempt, x, coef_index_at(coef_index), result, True)
        along, scaled = ArrayStruct(array_space()), integer_value(coef_index)
        along.data, along.rank, along.strides = attempt.coef_origin, x.rank, Words(axis_space())
        for axis in range(rank_of(x)):
            along.strides[axis] = axis == scaled
        return bind_whole(attempt, x, along, result, True)
    inputs = entries(coef_index)[1] if coef_index else 0
    if attempt.form == SourceForm.PUT and (
        given.out == attempt.known.none or array(source[4]).data != result.data
    ):
        reason = bind_whole(attempt, array(source[4]), ArrayStruct(0), result, False)
        if reason != Reason.NONE:
            return reason
    if attempt.form < SourceForm.JOIN:
        indices, on_host = array(source[3]), type_of(source[3]) == attempt.known.ndarray_type
        return bind_pick(
            attempt, attempt.form, x, coef_index_at(inputs), attempt.axis, indices, on_host, result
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
        own = coef_index_at(entries(inputs)[0] if inputs else 0)
        return bind_padded(attempt, x, own, source[2], mode, border, result)
    if attempt.form != SourceForm.PIECES:
        return bind_join(
            attempt, source[1], inputs, attempt.axis, attempt.form == SourceForm.STACK, result
        )
    attempt.held = pieces_of(source[2], attempt.result)
    indexed = (
        pieces_of(entries(coef_index)[2], attempt.result) if coef_index and attempt.held else 0
    )
    if not attempt.held or (coef_index and not indexed):
        return Reason.RAISED
    reason = bind_pieces(attempt, attempt.held, indexed)
    decref(indexed)
    return reason


@njit_inline
def _start(attempt: Attempt, queue: int) -> Reason:
    if queue == attempt.known.none:
        return start_engine(attempt)
    words = Words(argument_space())
    words[0], words[1] = new_integer(attempt.first.address), attempt.result
    outcome = vectorcall(queue, words, 2, 0) if words[0] else 0
    decref(words[0])
    decref(outcome)
    return Reason.NONE if outcome else Reason.RAISED


@njit_inline
def _attempt(attempt: Attempt, given: Arguments) -> Reason:
    coef_index = 0
    use_library_of(attempt, given.allocate)
    is_checked = given.checked != attempt.known.none and given.checked != attempt.known.false
    attempt.minds_files = given.queue == attempt.known.none and not is_checked
    if given.scaling != attempt.known.none:
        scaling = entries(given.scaling)
        attempt.pairs, attempt.coef_origin = array(scaling[0]), integer_value(scaling[2])
        coef_index = 0 if scaling[1] == attempt.known.none else scaling[1]
    reason = _measure(attempt, given)
    if reason == Reason.NONE:
        reason = _choose_dtype(attempt, given)
    if reason == Reason.NONE:
        reason = _make_result(attempt, given)
    if reason == Reason.NONE:
        reason = _bind(attempt, given, coef_index)
        reason = Reason.CHANGED if attempt.parts < 0 else reason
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
    open_binding(attempt, known_of(bound), move_space())
    attempt.wanted = Part(part_space())
    attempt.wanted.rank, attempt.wanted.shape = 0, Words(shape_space() + 3 * WORD)
    reason = _attempt(attempt, given)
    close_binding(attempt)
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
