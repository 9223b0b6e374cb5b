"""Runs a job: makes the result or checks `out`, and hands addresses to the back end."""

from collections.abc import Sequence
from typing import Any

from numpy import empty
from numpy.typing import NDArray

from jittensor._arrays.kind import ALIGN_FROM, new_ndarray
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand, allocate
from jittensor._calls.job import Job, Request
from jittensor._calls.on_gpu import launch_on_gpu
from jittensor._calls.overlap import overlaps
from jittensor._geometry.form import Form
from jittensor._operations.basic import copy
from jittensor_kernels.address import address_of


def describe_out(out: Any) -> Operand:
    target = kind_of(out).destination(out)
    if target.readonly:
        raise ValueError(f"cannot write to a read-only {type(out).__name__}: use a writable array")
    return target


def run_on_ndarrays(job: Job, buffers: tuple[NDArray[Any], ...], out: NDArray[Any] | None) -> Any:
    """Run on NumPy inputs followed by the constants. Return None if `out` needs a closer look."""
    if out is None:
        if job.nbytes < ALIGN_FROM and job.is_row_major:
            out = empty(job.result.shape, job.result.dtype)
        else:
            out = new_ndarray(job.result, job.nbytes)
    elif not out.flags.writeable:
        return None
    start = address_of(out)
    addresses = [start]
    for array in buffers:
        addresses.append(address_of(array))
    for number, low, high in job.reach:
        if low < start - addresses[number] < high:
            return None
    job.program.run(addresses, (out, buffers))
    return out


def run(
    job: Job,
    inputs: Sequence[Operand],
    constants: Sequence[NDArray[Any]],
    like: Any,
    out: Any,
    target: Operand | None,
) -> Any:
    """Fill `out`, whose memory is `target`, or else a new array of the same kind as `like`."""
    if target is None:
        kind = kind_of(like)
        result, address = kind.allocate(job.result, like)
        _launch(job, address, result, inputs, constants)
        return kind.finish(result, like)
    kind = kind_of(out)
    for number, low, high in job.reach:
        x = inputs[number - 1]
        if low < target.address - x.address < high and overlaps(x, target):
            _launch_through_temporary(job, target, inputs, constants)
            break
    else:
        _launch(job, target.address, target.owner, inputs, constants)
    kind.written(out)
    return out


def _launch(
    job: Job,
    address: int,
    owner: object,
    inputs: Sequence[Operand],
    constants: Sequence[NDArray[Any]],
) -> None:
    if job.on_gpu:
        launch_on_gpu(job, address, owner, inputs, constants)
        return
    addresses = [address]
    for x in inputs:
        addresses.append(x.address)
    if constants:
        addresses += map(address_of, constants)
    job.program.run(addresses, (owner, inputs, constants))


def _launch_through_temporary(
    job: Job,
    target: Operand,
    inputs: Sequence[Operand],
    constants: Sequence[NDArray[Any]],
) -> None:
    if job.detour is None:
        dense = Form.dense(target.form.shape, target.form.dtype, target.form.device)
        job.detour = job.into(dense), Job(Request(copy, ()), [dense], target.form)
    there, back = job.detour
    temporary = allocate(there.result)
    _launch(there, temporary.address, temporary.owner, inputs, constants)
    _launch(back, target.address, target.owner, [temporary], ())
