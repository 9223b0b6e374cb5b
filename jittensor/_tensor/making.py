"""Functions that make a Tensor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jittensor._arrays.dlpack import of_dlpack
from jittensor._arrays.kind import Kind
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand, allocate, inside
from jittensor._calls.spec import Spec
from jittensor._checks import brief, flag
from jittensor._devices import CPU
from jittensor._dtypes import as_dtype
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import as_tag
from jittensor._tensor.base import BORROWED, as_name
from jittensor._tensor.tensor import Tensor, borrow


def empty(
    shape: int | Sequence[int],
    dtype: Any,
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
    form, name = Spec(shape, dtype, device, None, layout, sizes)._form, as_name(name)
    if flag(pinned, "pinned") and form.device != CPU:
        raise ValueError(f"only host memory can be pinned, not that of {form.device}")
    return _made(allocate(form, pinned), name, form.nbytes)


def zeros(
    shape: int | Sequence[int],
    dtype: Any,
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
    from_buffer(tensor, tensor.nbytes, np.uint8)[...] = 0
    return tensor


def from_dlpack(x: Any) -> Tensor:
    """Wrap the memory of any DLPack producer without a copy.

    Examples
    --------
    >>> array = np.arange(3)
    >>> jt.from_dlpack(array).data_ptr == array.ctypes.data
    True
    """
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"{brief(x)} has no __dlpack__ method: jt.Tensor takes other arrays")
    # Where we know the library we can do better than its capsule, which drops a lazy negation.
    return _made(of_dlpack(x), "", BORROWED) if type(kind_of(x)) is Kind else Tensor(x)


def from_buffer(
    buffer: Any,
    shape: int | Sequence[int],
    dtype: Any,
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
    form = operand.form.tagged(as_tag(layout, sizes, operand.form.shape))
    return _made(operand.with_form(form), "", BORROWED)


def _made(operand: Operand, name: str, capacity: int) -> Tensor:
    tensor = Tensor(name=name)
    tensor._operand, tensor._capacity = operand, capacity
    return tensor
