"""Whether `out` shares bytes with itself or an input, at one address or through a mapped file."""

import numpy as np
from numpy.exceptions import TooHardError

from jittensor._geometry.views import View
from jittensor._stored.mappings import Mapping, in_file, mappings_of
from jittensor_kernels.address import address_of
from jittensor_kernels.memory_views import Opaque, opaque

_MAX_WORK = 100_000
"""Whether two arrays share a byte can take exponential time. Past this we assume that they do."""

_FILE_START = 2**60
"""An address that stands for a file's first byte, with room on both sides."""


def check_no_self_overlap(out: View) -> None:
    if out.flags.c_contiguous:
        return
    # With the longest stride first, the two slices usually lie apart, so NumPy need not search.
    rest = out.transpose(sorted(range(out.ndim), key=lambda axis: -abs(out.strides[axis])))
    # Two positions that collide first differ on some axis, and can be shifted to start it at 0.
    for _ in out.shape if out.nbytes else ():
        if _share_addresses(rest[:1], rest[1:]):
            raise ValueError(
                f"cannot write to shape {out.shape} with strides {out.strides}, whose "
                f"{out.dtype.itemsize}-byte items overlap one another: use an array that gives "
                "each item its own memory"
            ) from None
        rest = rest[0, ...]


def overwrites(out: View, inputs: tuple[View, ...]) -> bool:
    """Say whether a write to `out` may change any of the inputs."""
    if any(_share_addresses(x, out) for x in inputs):
        return True
    written = written_files(out)
    pairs = ((own, x, other) for own in written for x in inputs for other in mappings_of(x))
    return any(_share_file_bytes(out, *pair) for pair in pairs)


def _share_file_bytes(out: View, own: Mapping, x: View, other: Mapping) -> bool:
    if own.file != other.file and None not in (own.file, other.file):
        return False
    start, other_start = in_file(out, own), in_file(x, other)
    if start is None or other_start is None:
        return True
    return _share_addresses(_at(_FILE_START + start, out), _at(_FILE_START + other_start, x))


def written_files(out: View) -> list[Mapping]:
    """Return the mappings through which a write to `out` outlives this process."""
    return [] if isinstance(out, Opaque) else [each for each in mappings_of(out) if each.is_shared]


def beside(x: View, out: View) -> View:
    """Return the geometry of `x` at the address of `out`, if they start at one byte of a file."""
    match written_files(out), written_files(x):
        case [own], [other] if own.origin is not None and own.file == other.file:
            if in_file(out, own) == in_file(x, other):
                return _at(address_of(out), x)
    return x


def _at(address: int, x: View) -> View:
    return opaque(address, x.shape, x.strides, x.dtype)


def _share_addresses(first: View, second: View) -> bool:
    """NumPy solves this from addresses and strides, reading nothing."""
    try:
        return bool(np.shares_memory(first, second, max_work=_MAX_WORK))  # type: ignore[arg-type]
    except (TooHardError, OverflowError):
        return True
