"""What a call hands to the CPU engine: moves with addresses, as native records.

They mean what those of `move.py` do. For each position `i` of a nest, with `n` 0 unless it picks:

    n      = the index at  indices + sum(i * loop.index),  plus `bound` if it is negative
    read     src + sum(i * loop.src) + n * pick_src
    scale by the pair at  coefs + sum(i * loop.coef) + n * pick_coef
    write    dst + sum(i * loop.dst) + n * pick_dst

Every stride is in bytes, and no address has to be aligned.
"""

from jittensor_kernels.record import Record


class NativeLoop(Record):
    extent: int
    src: int
    dst: int
    coef: int
    index: int


class NativeMove(Record):
    """A nest as it was given: not simplified, but never empty. Unused fields are 0."""

    next: "NativeMove"
    starts_phase: bool
    """Whether it waits for all the moves before it."""
    rereads: bool
    """Whether `src` lies in the destination, where an earlier phase wrote."""
    only_checks: bool
    """Whether its one loop reads indices at `src`, to set the word at `dst` if one is invalid."""
    function: int
    """If it is not 0, this is an `ElementwiseMove`, and only `rereads` is set beside it."""
    src: int
    dst: int
    itemsize: int
    """In the source."""
    loops: NativeLoop
    """Outermost first. There is room for one more."""
    depth: int
    dst_loops: NativeLoop
    """A nest of the destination's own, for a reshape whose factors do not align."""
    dst_depth: int
    conversion: int
    """A `Conversion.code`."""
    coefs: int
    indices: int
    """With a packed loop, this is the address of the codebook instead."""
    index_number: int
    """The indices' type, as a position in `NUMBERS`. It is an integer in native byte order."""
    bound: int
    """The indices have been checked. Kernels still clamp them, as a thread may change them."""
    pick_src: int
    pick_dst: int
    """If it is not 0, the move scatters. Of equal indices, the last in row-major order wins."""
    pick_coef: int
    packed_loop: NativeLoop
    """If it quantizes or packs, a further loop over the values that share a byte, or over one."""


class BoundMove(NativeMove):
    """A move as the entry point makes it."""

    is_constant: bool
    """Whether `src` is host memory that belongs to the call, whatever the device."""
    parts: int
    """How many numbers an item has, if they are converted or swapped one at a time."""
    indices_on_host: bool
    coefs_on_device: bool
