"""`strided(x, offset, shape, strides)`: a view of `x`'s memory. Nothing is checked."""

from collections.abc import Callable

from jittensor_kernels.cpu.engine.cpython import integer_value
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import njit_inline
from jittensor_kernels.cpu.simd.memory import stack_space
from jittensor_kernels.entry.native.objects import (
    array,
    integers_of,
    known_of,
    length,
    new_view,
    type_of,
)
from jittensor_kernels.record import WORD, Words
from jittensor_kernels.structs import MAX_RANK, WRITEABLE

axis_space = stack_space(MAX_RANK * WORD)


@njit_inline
def strided(bound: int, arguments: Words, _: int) -> int:
    base, rank = arguments[0], length(arguments[2])
    x, shape, strides = array(base), Words(axis_space()), Words(axis_space())
    if rank <= MAX_RANK:  # NumPy refuses a higher one before it reads either.
        integers_of(arguments[2], shape)
        integers_of(arguments[3], strides)
    data, flags = x.data + integer_value(arguments[1]), x.flags & WRITEABLE
    return new_view(
        known_of(bound), type_of(base), x.dtype, rank, shape, strides, data, flags, base
    )


def build(host: Host) -> Callable[..., object]:
    return strided
