"""The elementwise family's kernel."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.walk import call_function, locate, look_ahead, run_job
from jittensor_kernels.cpu.families.elementwise.job import (
    MAX_OPERANDS,
    VALUE_BYTES,
    ElementwiseJob,
    ElementwiseMove,
)
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit, njit_inline
from jittensor_kernels.cpu.records import SCRATCH_BYTES
from jittensor_kernels.cpu.simd.atomics import change, glance
from jittensor_kernels.cpu.simd.memory import copy_short, stack_space
from jittensor_kernels.record import WORD, Record, Words


class _Place(Record):
    """Where an operand's box and its next one start, and how much of that is prefetched."""

    here: int
    later: int
    fetched: int


_place_space = stack_space(MAX_OPERANDS * _Place.nbytes)
_address_space = stack_space(MAX_OPERANDS * WORD)


@njit
def _keep_failure(job: ElementwiseJob, addresses: Words, position: int) -> None:
    """Keep the values for which the function raised, so that Python can call it with them again."""
    call = ElementwiseMove(job.move.address)
    if change(call.failure, 0, 1):
        for number in range(call.output_count, call.operand_count):
            operand = job.accesses[number].operand
            kept = call.failure.address + WORD + number * VALUE_BYTES
            value = addresses[number] + position * operand.value_bytes
            copy_short(kept, value, operand.value_bytes or operand.itemsize)


@njit_inline
def _apply(job: ElementwiseJob, places: _Place, buffers: int) -> bool:
    """Run the loop over one box, and say whether it got to the end."""
    call, addresses = ElementwiseMove(job.move.address), Words(_address_space())
    for run in range(job.run_count):
        done = 0
        while done < job.run_items:
            position, left = run * job.run_items + done, job.run_items - done
            count = left if 2 * left < 3 * job.burst else job.burst
            for number in range(call.operand_count):
                access, place = job.accesses[number], places[number]
                size, due = access.operand.value_bytes, (position + count) * WORD
                if access.copy.address:
                    addresses[number] = buffers + access.scratch_at + position * size
                else:
                    addresses[number] = place.here + access.runs[run].src + done * size
                place.fetched = look_ahead(access.lookahead, place.later, 0, place.fetched, due)
            failed = call_function(call.function, addresses, count)
            if failed:
                _keep_failure(job, addresses, failed - 1)
                return False
            done += count
    return True


@njit_inline
def _elementwise(
    job: ElementwiseJob, _: int, __: int, ___: int, ____: int, scratch: int, start: int, stop: int
) -> None:
    call, places = ElementwiseMove(job.move.address), _Place(_place_space())
    buffers = scratch + SCRATCH_BYTES // 2  # The copies use the lower half.
    for number in range(call.operand_count):
        access = job.accesses[number]
        places[number].here = 0
        places[number].later = access.data + locate(access.levels, job.depth, start)[0]
    for unit in range(start, stop):
        for number in range(call.operand_count):
            access, place = job.accesses[number], places[number]
            # A broadcast input often has the same box as before, which is still in scratch.
            is_new, place.here, place.fetched = place.here != place.later, place.later, 0
            place.later = access.data + locate(access.levels, job.depth, unit + 1)[0]
            if access.copy.address and number >= call.output_count and is_new:
                own = buffers + access.scratch_at
                run_job(access.copy, place.here, own, 0, 0, scratch, place.later)
        if glance(call.failure) or not _apply(job, places, buffers):
            return
        for number in range(call.output_count):
            access = job.accesses[number]
            if access.copy.address:
                # Simplifying turned a reversed axis around, and left its new start in the step.
                src = buffers + access.scratch_at + access.step.src
                run_job(access.copy, src, places[number].here + access.step.dst, 0, 0, scratch, 0)


def build(host: Host) -> Callable[..., object]:
    return _elementwise
