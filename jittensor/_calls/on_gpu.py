"""Queues a job on a GPU: on the right stream, with its constants, and with its owners held."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from jittensor._arrays.operand import Foreign, Operand
from jittensor._arrays.streams import home_stream
from jittensor._calls.job import Job
from jittensor._devices import index_of
from jittensor_kernels.backend import Memory
from jittensor_kernels.cuda.runtime import LEGACY_STREAM, gpu

_SMALL_CONSTANT_BYTES = 4096

_large_constants: dict[tuple[int, int], Memory] = {}
"""By GPU and the id of the host array. An entry goes when that does, so a plan's stay."""


def launch_on_gpu(
    job: Job,
    address: int,
    owner: object,
    inputs: Sequence[Operand],
    constants: Sequence[NDArray[Any]],
) -> None:
    index = index_of(job.result.device)
    addresses, owners = [address], [owner]
    for x in inputs:
        addresses.append(x.address)
        owners.append(x.owner)
    homes = [home_stream(each, index) for each in owners]
    stream = next((home for home in homes if home != LEGACY_STREAM), LEGACY_STREAM)

    # Our memory, PyTorch's and CuPy's is reused only in the order of its home stream. Holding it
    # too would keep every result of a loop alive while the host runs ahead.
    held: list[object] = [each for each in owners if type(each) is Foreign]
    if constants:
        # Another thread may push these out of their cache before the launch.
        uploads = [_uploaded(constant, index, stream) for constant in constants]
        addresses += [memory.address for memory in uploads]
        if stream != LEGACY_STREAM:
            held += uploads

    others = set(homes) - {stream}
    for home in others:
        gpu(index).order(home, stream)
    try:
        job.program.run(addresses, held or None, stream)
    finally:
        for home in others:
            gpu(index).order(stream, home)


def _uploaded(constant: NDArray[Any], index: int, stream: int) -> Memory:
    """Constants are private copies that never change, so each is sent only once."""
    if constant.nbytes <= _SMALL_CONSTANT_BYTES:
        slot = _small_constant(index, constant.tobytes())
        if not slot:
            slot.append(gpu(index).upload(constant, stream))
        return slot[0]
    key = (index, id(constant))
    if key not in _large_constants:
        _large_constants.setdefault(key, gpu(index).upload(constant, stream))
        weakref.finalize(constant, _large_constants.pop, key, None)
    return _large_constants[key]


@functools.lru_cache(maxsize=256)
def _small_constant(index: int, content: bytes) -> list[Memory]:
    """Return the place for an upload of these bytes, which is empty at first."""
    return []
