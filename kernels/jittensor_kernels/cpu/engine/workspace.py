"""What schedulers draw on: memory that lasts as long as the call, kernels, and other schedulers.

Native code has no exceptions. A failure sets `Workspace.failed` and scheduling runs on to its end,
so only `reserve` and `propose` return something that has to be checked.
"""

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I8, Builder, Value
from jittensor_kernels.cpu.engine import cpython
from jittensor_kernels.cpu.engine.walk import call_function
from jittensor_kernels.cpu.jit import intrinsic, njit, njit_inline
from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from jittensor_kernels.cpu.records import (
    FINDER,
    RULES,
    SCHEDULER,
    VARIANTS,
    Caller,
    Family,
    Job,
    Proposal,
    Purpose,
    Traffic,
    Workspace,
)
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.record import WORD, Words

HEADROOM = 192 << 10
"""Free whenever a scheduler starts. It holds the records and nests of several, at any depth."""

BLOCK_BYTES = 512 << 10

_argument_space = stack_space(WORD)


@intrinsic
def clear(builder: Builder, address: Value, nbytes: Value) -> None:
    target = emit.pointer(builder, address, I8)
    emit.call(builder, "llvm.memset.p0.i64", ir.VoidType(), target, I8(0), nbytes, ir.IntType(1)(0))


@intrinsic
def copy_record(builder: Builder, dst: Value, src: Value, nbytes: Value) -> None:
    ends = [emit.pointer(builder, address, I8) for address in (dst, src)]
    emit.call(builder, "llvm.memmove.p0.p0.i64", ir.VoidType(), *ends, nbytes, ir.IntType(1)(0))


@njit_inline
def take(work: Workspace, nbytes: int) -> int:
    """Return whole words from the headroom: a record, or something for each loop of a nest."""
    work.free += nbytes
    return work.free - nbytes


@njit_inline
def new_record(work: Workspace, nbytes: int) -> int:
    """Like `take`, with every field 0."""
    address = take(work, nbytes)
    clear(address, nbytes)
    return address


@njit
def reserve(work: Workspace, nbytes: int) -> int:
    """Return any number of whole words and restore the headroom, or return 0 after a failure."""
    if work.failed:
        return 0
    if work.free + nbytes + HEADROOM > work.end:
        block = Words(cpython.malloc(nbytes + BLOCK_BYTES))
        if not block.address:
            cpython.raise_no_memory()
            work.failed = True
            return 0
        block[0] = work.extra_blocks.address
        work.extra_blocks = block
        work.free, work.end = block.address + WORD, block.address + nbytes + BLOCK_BYTES
    return take(work, nbytes)


@njit
def ask_python(work: Workspace, function: int, number: int) -> int:
    """Call a Python function from one integer to another, or return 0 after a failure."""
    if work.failed:
        return 0
    argument, lacks_gil = Words(_argument_space()), work.caller != Caller.PYTHON
    gil = cpython.ensure_gil() if lacks_gil else 0
    argument[0] = cpython.new_integer(number)
    result = cpython.vectorcall(function, argument, 1, 0) if argument[0] else 0
    answer = cpython.integer_value(result) if result else 0
    cpython.decref(argument[0])
    cpython.decref(result)
    if lacks_gil:
        cpython.restore_gil(gil)
    work.failed = result == 0
    return answer


@njit_inline
def code_of(work: Workspace, family: Family, variant: int) -> int:
    """Return the address of a member of the catalogue, or 0 if it could not be loaded."""
    slot = family * VARIANTS + variant
    return work.state.kernels[slot] or ask_python(work, work.state.load, slot)


@njit_inline
def kernel_of(work: Workspace, family: Family, variant: int) -> int:
    """Like `code_of`, for code that only a run needs."""
    return 0 if work.state.purpose == Purpose.EXPLAIN else code_of(work, family, variant)


@njit_inline
def new_job(work: Workspace, nbytes: int, move: NativeMove, family: Family, variant: int) -> Job:
    """Return a job of one unit whose record is `nbytes` long, with its kernel loaded."""
    job = Job(new_record(work, nbytes))
    job.kernel = kernel_of(work, family, variant)
    job.units, job.move, job.family, job.variant = 1, move, family, variant
    return job


@njit
def copy_move(work: Workspace, move: NativeMove) -> NativeMove:
    """Return a move like `move`, whose loops are its own and have room for one more."""
    copy = NativeMove(take(work, NativeMove.nbytes))
    copy_record(copy, move, NativeMove.nbytes)
    copy.loops = NativeLoop(take(work, (move.depth + 1) * NativeLoop.nbytes))
    for number in range(move.depth):
        copy_record(copy.loops[number], move.loops[number], NativeLoop.nbytes)
    return copy


@njit_inline
def new_move(work: Workspace, itemsize: int, room: int) -> NativeMove:
    """Return a plain move of one item, to which `room` loops can be added."""
    move = NativeMove(new_record(work, NativeMove.nbytes))
    move.itemsize, move.loops = itemsize, NativeLoop(take(work, (room + 1) * NativeLoop.nbytes))
    return move


@njit
def _job_from(work: Workspace, code: int, move: NativeMove, traffic: Traffic, found: int) -> Job:
    if reserve(work, 0):
        return Job(call_function(code, work, move, traffic, found))
    return Job(new_record(work, Job.nbytes))


@njit_inline
def schedule(work: Workspace, move: NativeMove, traffic: Traffic) -> Job:
    """Return the job that the rules choose for a move, which they simplify in place.

    A move that another job runs as a step has no addresses, and so must write forwards. It keeps
    that of its indices only if they are the same at every step, since a scheduler may read them.
    """
    return _job_from(work, code_of(work, Family.CORE, RULES), move, traffic, 0)


@njit_inline
def schedule_as(
    work: Workspace, family: Family, move: NativeMove, traffic: Traffic, found: int
) -> Job:
    """Return one family's job for a simplified move. `found` is a `Proposal`'s address, or 0."""
    return _job_from(work, code_of(work, family, SCHEDULER), move, traffic, found)


@njit_inline
def propose(work: Workspace, family: Family, move: NativeMove) -> Proposal:
    """Return a family's proposal for a simplified move, which is null if it has none."""
    finder = code_of(work, family, FINDER)
    return Proposal(call_function(finder, work, move) if finder else 0)
