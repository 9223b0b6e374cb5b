"""The C structures of Python, NumPy and PyTorch that native code reads, and what Python tells it.

A record of an object starts after its header, whose size depends on how Python was built.
"""

import enum

from jittensor_kernels.record import WORD, Record, Words

HEADER = object.__basicsize__
"""Its last word is the object's type."""
TUPLE_HEADER = tuple.__basicsize__

VIEWED_OBJECT = 6
"""The word after a memoryview's header that `PyMemoryView_GET_BASE` reads."""

MAX_RANK = 64
OWNS_DATA, ALIGNED, WRITEABLE = 0x4, 0x100, 0x400
HOLDS_OBJECTS = 0x01

LARGE_TENSOR_BYTES = 4 << 20
"""From here on, Python makes a PyTorch result, and asks for huge pages."""

FAULT_BYTES = 64 << 10
"""One page fault on a file maps about so many bytes."""


class DtypeStruct(Record):
    scalar_type: int
    letters: int
    """From the lowest byte: the kind, the type's character and the byte order."""
    flags: int
    itemsize: int


class ArrayStruct(Record):
    """`rank` and `flags` are C ints, so the upper halves of their words are undefined."""

    data: int
    rank: int
    shape: Words
    strides: Words
    base: int
    dtype: int
    flags: int


class Known(Record):
    """The objects and functions that every builtin of the entry point needs."""

    none: int
    false: int
    ndarray_type: int
    tuple_type: int
    list_type: int
    float_type: int
    int_type: int
    bytes_type: int
    bytearray_type: int
    memoryview_type: int
    uint8: int
    int64: int
    float32: int
    float64: int
    new_array: int
    set_base: int
    are_equivalent: int
    refusal_type: int
    conversion_for: int
    """Takes two dtypes and whether there is a scale, and returns an `ItemConversion`."""
    numba_owner_type: Words
    """The type of the base of an array that an `njit` function returns, once Numba is in use."""
    paging_bytes: Words
    """A call on borrowed memory that could bring in more bytes than this is for Python."""
    execute: int
    engine: int


class Exchange(Record):
    """How to read one library's tensors: by DLPack's C functions, and by probed offsets."""

    tensor_type: int
    parameter_type: int
    describe: int
    dtypes: Words
    """NumPy's dtypes or 0, at `32 * DLPack's code + bytes`."""
    requires_grad: int
    dtype: int
    """The names of two attributes."""
    is_recording: int
    """A function. While it returns True, a tensor that requires grad is for Python."""
    empty: int
    """Takes a shape, strides in items and one of the library's dtypes, and returns a tensor."""
    own_dtypes: int
    """A dict from NumPy's dtypes to the library's."""
    watches: int
    """A tuple of (function, object). Tensors are read only while each function returns its own."""
    openmp: int
    """The address of the library's `OpenMP`, or 0."""
    body_at: int
    history_at: int
    """Where a tensor that has never had to do with autograd has a null pointer."""
    keys_at: int
    storage_at: int
    start_at: int
    nbytes_at: int
    plain_keys: int
    optional_keys: int
    """Dispatch keys that inference mode leaves out. Any other difference is for Python."""


class DLTensorStruct(Record):
    data: int
    device: int
    """Its type, and above that its number."""
    rank_and_type: int
    shape: Words
    strides: Words
    byte_offset: int


class SourceForm(enum.IntEnum):
    """The first entry of a tuple that describes where a result's items come from.

    A bare array is a source too. Its items are the result's, in row-major order. The forms below
    `JOIN` have one array and indices.
    """

    PICK = 0
    """(form, array, axis, indices): the indices' axes take the place of `axis`."""
    ALONG = 1
    """(form, array, axis, indices): each line along `axis` has its own. Other axes broadcast."""
    PUT = 2
    """(form, array, axis, indices, target): the target, but for what a `PICK` of it would read.

    Those items are the array's. An `out` that starts where the target does is the target.
    """
    JOIN = 3
    """(form, arrays, axis): end to end along an axis, or flattened if that is None."""
    STACK = 4
    """(form, arrays, axis): along a new axis."""
    RAGGED = 5
    """(form, arrays, halves, multiples, border, value): stacked first, and padded to one shape.

    By default that has their largest sizes, rounded up to `multiples`. Of the padding on each axis,
    so many halves come first. `border(value, result)` is a constant of rank 0 or of that shape.
    """
    PADDED = 6
    """(form, (array,), widths, mode, border, value): the array inside a result of a given shape.

    `widths` has (before, after) for each axis, and `mode` is a `PadMode`. `border` is as for
    `RAGGED`, and is called in mode `CONSTANT` only.
    """
    PIECES = 7
    """(form, arrays, pieces): `pieces(result)` lists (role, source, part of the result)."""


class PadMode(enum.IntEnum):
    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3
    WRAP = 4


class Role(enum.IntEnum):
    """What a piece reads. A source of rank 0 is repeated."""

    INPUT = 0
    CONSTANT = 1
    """Host memory of the result's dtype, which is not scaled."""
    QUANTIZED = 2
    """An input that is quantized or packed, then its pairs, a `Conversion.code` and a codebook.

    The three views have one shape, which is not empty, and its first axis is the packed loop. The
    codebook is an array on the host, which is read only if the conversion has one.
    """


class Reason(enum.IntEnum):
    """Why the entry point wrote nothing."""

    NONE = 0
    RAISED = 1
    """A Python exception is set, and is passed on."""
    OBJECTS = 2
    MIXED_DTYPES = 3
    MIXED_SHAPES = 4
    AXIS = 5
    INDEX_TYPE = 6
    INDEX = 7
    TOO_BIG = 8
    SCALED_INTEGERS = 9
    OUT_DTYPE = 10
    OUT_SHAPE = 11
    READ_ONLY = 12
    MAY_OVERLAP = 13
    NEEDS_PAGING = 14
    CHANGED = 15
    """The arrays no longer agree with what was checked."""
    BY_MEMBERS = 16
    """No one move converts these items, but one for each of their members will."""


ALIGNMENT, HUGE_PAGE = 8 * WORD, 2 << 20

FRESH_BYTES = 32 << 20
"""From this size, glibc maps new pages for every allocation."""

MAX_BYTES = 2**63 - 1 - 2 * HUGE_PAGE


def room_for(nbytes: int) -> tuple[int, int]:
    """Return how much to allocate for an array, and the alignment to give it within that.

    New pages come as whole huge pages. Each end would otherwise take hundreds of small faults.
    """
    alignment = HUGE_PAGE if nbytes >= FRESH_BYTES else ALIGNMENT
    return (nbytes + alignment - 1 & -alignment) + alignment, alignment
