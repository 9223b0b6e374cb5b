"""What a user's `njit` function hands to `entry/native/compiled.py`.

These layouts are built into the machine code that Numba caches for users. So a change to `Request`,
to an array's description or to the first field of `CallSite` needs a new `VERSION`.

An array is described by words: its rank, the Python object that it came from or 0, the address of
its data, its shape, and its strides.
"""

import enum

from jittensor_kernels.record import Record, Words
from jittensor_kernels.structs import Known

VERSION = 1

DESCRIPTION_HEAD = 3
"""The words of a description before its shape."""


class Function(enum.IntEnum):
    """The public functions that Numba can compile. Those from `concat` on take a list."""

    copy = 0
    permute = 1
    select = 2
    reshape = 3
    flip = 4
    index_select = 5
    concat = 6
    stack = 7


class CallSite(Record):
    """What the types of a call decide. Python makes it, the first time that the call runs."""

    enter: int
    """`enter(site, request)` returns 0, or the ticket of an exception that Python keeps."""
    known: Known
    function: Function
    source_dtype: int
    index_dtype: int
    dtype: int
    conversion: int
    parts: int
    can_measure: bool
    can_bind: bool
    """Whether native code may try each half. Python names faulty types, joins mixed ones, and
    writes records that have gaps."""
    in_python: int
    """Takes the request, whether to use one thread, and an exception's type and value or None.

    It raises nothing, and returns what `enter` does.
    """
    madvise: int
    """The C function, on Linux, or 0."""


class Request(Record):
    """One half of a call. Without `out`, it only asks for the result's shape."""

    inputs: Words
    """Descriptions, one after another."""
    input_count: int
    numbers: Words
    """The integer arguments, in order."""
    number_count: int
    indices: Words
    out: Words
    is_new: bool
    """Whether `out` is the result that the caller has just allocated."""
    shape: Words
