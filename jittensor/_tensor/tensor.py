"""Tensor: wrapping memory, reusing it as an I/O buffer, and pickling."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np

from jittensor._arrays.kind import LITERALS, Kind
from jittensor._arrays.kinds import kind_of, register
from jittensor._arrays.operand import Operand, Pinned, allocate, inside
from jittensor._arrays.streams import home_stream, make_ready
from jittensor._checks import as_shape, brief
from jittensor._devices import CPU
from jittensor._dtypes import as_dtype
from jittensor._geometry.form import Form
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import as_tag
from jittensor._tensor import state
from jittensor._tensor.base import BORROWED, as_name
from jittensor._tensor.einops_backend import register_with_einops
from jittensor._tensor.exports import ExportMethods

_NOTHING = Operand(0, Form.dense((0,), np.dtype(np.int8), CPU), None)


class Tensor(ExportMethods):
    """An array on the CPU or a GPU, with a name and a layout, whose methods return views.

    It can be indexed by integers, slices of any step, None and an ellipsis. Assignment broadcasts
    and converts. It can be pickled, and passed to einops or to any consumer of DLPack.

    Parameters
    ----------
    data : array, optional
        Its memory is wrapped without a copy, and kept alive. A list or a lazy array is first made
        a NumPy array. With none, the tensor has shape ``(0,)``, dtype int8 and no memory.
    layout : Layout or str, optional
        Names for the axes.
    name : str
    sizes : mapping, optional
        The true size of each blocked letter, if it is less than its whole blocks.

    Examples
    --------
    >>> pixels = np.zeros((2, 2, 3), np.uint8)
    >>> image = jt.Tensor(pixels, layout="HWC", name="frame")
    >>> image.select("C", 0)[...] = 255
    >>> pixels[0, 0]
    array([255,   0,   0], dtype=uint8)
    """

    __module__ = "jittensor"  # pickles name it, and no other module is permanent
    __slots__ = ()

    def __init__(
        self,
        data: Any = None,
        *,
        layout: Layout | str | None = None,
        name: str = "",
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        register_with_einops(Tensor)
        operand = _NOTHING if data is None else _held(data)
        form = operand.form
        self._operand = operand.with_form(form.tagged(as_tag(layout, sizes, form.shape, form.tag)))
        # A record of a structured array is the one scalar that is a view.
        is_own = data is None or (isinstance(data, LITERALS) and not isinstance(data, np.void))
        self._capacity = form.nbytes if is_own else BORROWED
        self._name = as_name(name) or (data.name if isinstance(data, Tensor) else "")

    def set_external_data(self, shape: int | Sequence[int], dtype: Any, buffer: Any) -> None:
        """Borrow the start of a contiguous buffer, and keep it alive. The layout is cleared.

        Examples
        --------
        >>> t = jt.Tensor(name="input")
        >>> t.set_external_data((2,), "uint8", bytearray([7, 8]))
        >>> t.tolist(), t.is_external
        ([7, 8], True)
        """
        operand = inside(borrow(buffer), shape, as_dtype(dtype), 0, None)
        self._capacity, self._operand = BORROWED, operand

    def stop_sharing(self) -> None:
        """Replace borrowed memory with an own copy."""
        if self.is_external:
            copy = self.clone()
            self._operand, self._capacity = copy._operand, copy._capacity

    def resize(self, shape: int | Sequence[int], dtype: Any = None) -> None:
        """Take a new shape in own memory, which is reused while it is large enough.

        The contents are unspecified and the layout is cleared. Earlier views stay safe to read,
        though reuse may overwrite them.

        Examples
        --------
        >>> t = jt.empty((4, 4), "float32")
        >>> before = t.data_ptr
        >>> t.resize((2, 3), "int32")
        >>> t.data_ptr == before
        True
        """
        dtype = self.dtype if dtype is None else as_dtype(dtype)
        form = Form.dense(as_shape(shape, dtype.itemsize), dtype, self.device)
        if form.nbytes <= self._capacity:
            self._operand = self._operand.with_form(form)
        else:
            pinned = type(self._operand.owner) is Pinned
            self._operand, self._capacity = allocate(form, pinned), form.nbytes

    def move(self) -> Self:
        """Return a tensor with this one's memory, name and shape, and leave this one empty."""
        moved = self._wrap(self._operand, self._name, self._capacity)
        self._capacity, self._operand, self._name = 0, _NOTHING, ""
        return moved

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        dense = self._alias() if self.is_contiguous else self.clone()
        return Tensor, (), state.save(dense._operand, self._name, int(protocol))

    def __setstate__(self, saved: object) -> None:
        operand, device, name, data_type = state.load(saved)
        loaded = self._wrap(operand, name)
        # In band, pickle makes a bytearray or bytes for us alone. Out of band, the buffer is lent.
        if device != CPU:
            loaded, data_type = loaded.to(device), bytearray
        elif data_type is bytes:
            loaded = loaded.clone()
        self._capacity = loaded.nbytes if data_type in (bytes, bytearray) else BORROWED
        self._operand, self._name = loaded._operand, name


def borrow(buffer: Any) -> Operand:
    if buffer is None or isinstance(buffer, LITERALS):
        raise TypeError(
            f"{brief(buffer)} has no memory to borrow: pass bytes, an mmap, an array or the like"
        )
    return _held(buffer)


def _held(data: Any) -> Operand:
    """The Tensor may be used after the stream that is now current has stopped being so."""
    operand = kind_of(data).hold(data)
    make_ready(operand)
    return operand


class TensorKind(Kind):
    def describe(self, x: Tensor) -> Operand:
        return x._operand

    destination = describe

    def written(self, x: Tensor) -> None:
        owner = x._operand.owner
        kind_of(owner).written(owner)

    def stream(self, x: Tensor, index: int) -> int:
        return home_stream(x._operand.owner, index)

    def allocate(self, form: Form, like: Any) -> tuple[Tensor, int]:
        operand = allocate(form)
        name = like._name if isinstance(like, Tensor) else ""
        return Tensor._wrap(operand, name, form.nbytes), operand.address


Kind.on_gpu = TensorKind()
register(Tensor, Kind.on_gpu)
