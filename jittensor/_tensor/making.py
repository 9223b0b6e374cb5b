"""Functions that make a Tensor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jittensor._annotations import DTypeLike, Integers
from jittensor._arrays.dlpack import CopiedError, of_dlpack
from jittensor._arrays.kind import UnknownKind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand, inside
from jittensor._arrays.streams import Queue
from jittensor._call.operation import CONSTANT, PIECES
from jittensor._checks import as_name, as_shape, brief, flag
from jittensor._devices.cuda import pinned_empty
from jittensor._devices.device import CPU
from jittensor._devices.names import as_device
from jittensor._dtypes import as_dtype
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import as_tag
from jittensor._geometry.views import dense_strides
from jittensor._tensor.einops_backend import register_with_einops
from jittensor._tensor.tensor import BORROWED, Tensor, borrow
from jittensor_kernels import entry


def empty(
    shape: Integers,
    dtype: DTypeLike,
    *,
    device: str = "cpu",
    layout: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None,
    name: str = "",
    pinned: bool = False,
) -> Tensor:
    """Return a tensor with its own memory, aligned to 64 bytes, whose contents are unspecified.

    Parameters
    ----------
    shape : int or sequence of int
        The stored shape. For a blocked layout, `Layout.shape` works it out.
    dtype : dtype or str
    device : str
        "cpu", "cuda:N", or "cuda" for the thread's current GPU.
    layout, sizes, name
        As for `Tensor`.
    pinned : bool
        Lock host memory, for faster transfers to and from a GPU.

    Examples
    --------
    >>> jt.empty((1, 3, 8, 8), "float16", layout="NCHW").nbytes
    384
    """
    dtype, home = as_dtype(dtype), as_device(device)
    shape = as_shape(shape, dtype.itemsize)
    tag, name = as_tag(layout, sizes, shape), as_name(name)
    if flag(pinned, "pinned") and home is not CPU:
        raise ValueError(f"only host memory can be pinned, not that of {home.name}")
    allocate = pinned_empty if pinned else home.empty
    view, owner = allocate(shape, dense_strides(shape, dtype.itemsize), dtype)
    return _made(Operand(view, tag, home, owner), name, view.nbytes)


def zeros(
    shape: Integers,
    dtype: DTypeLike,
    *,
    device: str = "cpu",
    layout: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None,
    name: str = "",
    pinned: bool = False,
) -> Tensor:
    """Return a tensor as `empty` does, with every byte zero.

    Examples
    --------
    >>> jt.zeros((2,), "int32").tolist()
    [0, 0]
    """
    tensor = empty(
        shape, dtype, device=device, layout=layout, sizes=sizes, name=name, pinned=pinned
    )
    view, _, home, owner = tensor._operand
    zero, queue = np.zeros((), view.dtype), None if home is CPU else Queue(home, [owner])
    source = PIECES, (view,), lambda dst: [(CONSTANT, zero, dst)]
    entry.run(source, None, None, view, None, None, queue, True)
    return tensor


def from_dlpack(x: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """Wrap the memory of any DLPack producer, without a copy unless one is asked for.

    Parameters
    ----------
    x : array
    device : str, optional
        Where the result is to be; by default where `x` is.
    copy : bool, optional
        True always copies, and False raises `BufferError` rather than copy.

    Examples
    --------
    >>> array = np.arange(3)
    >>> jt.from_dlpack(array).data_ptr == array.ctypes.data
    True
    """
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"{brief(x)} has no __dlpack__ method: jt.Tensor takes other arrays")
    target = None if device is None else as_device(device)
    copy = None if copy is None else flag(copy, "copy")
    # Where we know the library we can do better than its capsule, which drops a lazy negation.
    if isinstance(kind_of(x), UnknownKind):
        tensor = _made(of_dlpack(x, None if copy else copy, target is CPU), "", BORROWED)
    else:
        tensor = Tensor(x)
    if target in (None, tensor._operand.device):
        return tensor.clone() if copy else tensor
    if copy is False:
        raise CopiedError(f"an array on {tensor.device} reaches {device} only by a copy")
    return tensor.to(device)


def from_buffer(
    buffer: Any,
    shape: Integers,
    dtype: DTypeLike,
    *,
    offset: int = 0,
    strides: Sequence[int] | None = None,
    layout: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None,
) -> Tensor:
    """Wrap some of the bytes of a contiguous buffer without a copy, and keep it alive.

    Parameters
    ----------
    buffer : bytes, bytearray, mmap, memoryview or array
        A buffer that is too small for the shape, offset and strides is refused.
    shape : int or sequence of int
    dtype : dtype or str
    offset : int
        Where the first item is, in bytes. It need not be aligned.
    strides : sequence of int, optional
        In bytes; by default row-major.
    layout, sizes
        As for `Tensor`.

    Examples
    --------
    >>> jt.from_buffer(bytes([9, 0, 1, 0, 2]), (2,), ">u2", offset=1).tolist()
    [1, 2]
    """
    operand = inside(borrow(buffer), shape, as_dtype(dtype), offset, strides)
    return _made(operand.tagged(as_tag(layout, sizes, operand.view.shape)), "", BORROWED)


def _made(operand: Operand, name: str, capacity: int) -> Tensor:
    register_with_einops(Tensor)
    return Tensor._wrap(operand, name, capacity)
