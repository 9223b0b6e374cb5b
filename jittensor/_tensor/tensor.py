"""Tensor: memory with a name and a layout. Its views are the operations' recipes, not copied."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self, SupportsIndex

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from jittensor._annotations import Axes, Axis, DTypeLike, Integers, Key
from jittensor._arrays import dlpack
from jittensor._arrays.described import Described
from jittensor._arrays.interface import as_stream, interface_of
from jittensor._arrays.kind import LITERALS, Allocator, Kind, UnknownKind
from jittensor._arrays.kinds import kind_of, known_kinds
from jittensor._arrays.operand import Operand, inside, new_tuple
from jittensor._arrays.protocols import buffer_of
from jittensor._arrays.streams import home_stream, make_ready
from jittensor._arrays.transfer import on_host, transferred
from jittensor._call.call import call
from jittensor._call.keys import routed_key
from jittensor._call.operation import Operation
from jittensor._checks import (
    MismatchError,
    Shape,
    as_name,
    as_shape,
    brief,
    check_size,
    flag,
    integer,
    integers,
)
from jittensor._devices.cuda import Pinned, cuda_device, pinned_empty
from jittensor._devices.device import CPU, DEFAULT_STREAM, Device
from jittensor._devices.names import as_device
from jittensor._dtypes import as_dtype
from jittensor._geometry import tags
from jittensor._geometry.axes import (
    axis_of,
    axis_set,
    check_broadcast,
    numbered_axis,
    reshaped,
)
from jittensor._geometry.indexing import BASIC_TYPES, indexed, part_lengths
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import Tag, as_tag
from jittensor._geometry.views import BEFORE, broadcast, dense_strides, narrowed
from jittensor._ops.assign import ASSIGN
from jittensor._ops.copy import COPY
from jittensor._ops.flip import FLIP
from jittensor._ops.getitem import getitem
from jittensor._ops.index_copy import as_source
from jittensor._ops.index_select import INDEX_SELECT
from jittensor._ops.permute import PERMUTE
from jittensor._ops.reshape import RESHAPE
from jittensor._ops.select import SELECT
from jittensor._ops.setitem import setitem
from jittensor._ops.to_layout import TO_LAYOUT, in_place
from jittensor._ops.unfold import UNFOLD
from jittensor._tensor import state
from jittensor._tensor.einops_backend import register_with_einops
from jittensor_kernels.conversions import is_extension

BORROWED = -1

_NOTHING = Operand(np.empty(0, np.int8), None, CPU, None)
_new = object.__new__


class Tensor(Described):
    """An array on the CPU or a GPU, with a name and a layout, whose methods return views.

    It is indexed as a NumPy array is: index arrays and masks give a copy, and other keys a view.
    Assignment broadcasts and converts. It can be pickled, and passed to NumPy's functions, einops
    or any consumer of DLPack.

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
    __slots__ = ("__weakref__", "_capacity", "_lent", "_name", "_operand")

    _operand: Operand
    """It is replaced whole, so a call on another thread never sees half of a change."""
    _capacity: int
    """The bytes of own memory at the operand's address, or `BORROWED`."""
    _name: str
    _lent: dict[int, object]
    """Owners of memory whose bare address has been given out. It is unset until then."""

    def __init__(
        self,
        data: Any = None,
        *,
        layout: Layout | str | None = None,
        name: str = "",
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        register_with_einops(Tensor)
        operand = _NOTHING if data is None else held(data)
        if layout is not None or sizes is not None:
            operand = operand.tagged(as_tag(layout, sizes, operand.view.shape, operand.tag))
        self._operand = operand
        # A record of a structured array is the one scalar that is a view.
        is_own = data is None or (isinstance(data, LITERALS) and not isinstance(data, np.void))
        self._capacity = operand.view.nbytes if is_own else BORROWED
        self._name = as_name(name) or (data.name if isinstance(data, Tensor) else "")

    @classmethod
    def _wrap(cls, operand: Operand, name: str, capacity: int = BORROWED) -> Self:
        tensor = object.__new__(cls)
        tensor._operand, tensor._name, tensor._capacity = operand, name, capacity
        return tensor

    def _viewed(self, operand: Operand, view: Any, tag: Tag | None) -> Self:
        tensor = _new(type(self))
        tensor._operand = new_tuple(Operand, (view, tag, operand[2], operand[3]))
        tensor._name, tensor._capacity = self._name, BORROWED
        return tensor

    def _lent_operand(self) -> Operand:
        """Return the operand for a consumer, which cannot follow the memory if it moves."""
        operand = _current(self)
        if type(operand.owner) is not np.ndarray:
            kind_of(operand.owner).lend(operand.owner)
        return operand

    def _alias(self) -> Self:
        return self._wrap(self._operand, self._name)

    def _copied(self, operation: Operation, args: Any = None, dtype: Any = None) -> Self:
        result: Self = call(operation, self, args, None, dtype, None)
        return result

    @property
    def strides(self) -> Shape:
        """The step of each axis, in bytes."""
        return self._operand.view.strides

    @property
    def name(self) -> str:
        """A label, which views and copies keep. It can be assigned."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = as_name(name)

    @property
    def data_ptr(self) -> int:
        """The address of the first item, or 0 if there is no memory."""
        return _current(self).address

    @property
    def is_contiguous(self) -> bool:
        """Whether the items lie in row-major order with no gaps."""
        return self._operand.view.flags.c_contiguous

    @property
    def is_external(self) -> bool:
        """Whether the memory is borrowed, as a view's is."""
        return self._capacity == BORROWED

    @property
    def readonly(self) -> bool:
        """Whether the memory's owner forbids writing."""
        return self._operand.readonly

    # Views

    def __getitem__(self, key: Key) -> Self:
        """Return a view, or with index arrays or masks a copy, as NumPy does."""
        operand = self._operand
        if type(key) is int and operand.view.ndim:
            return self.select(0, key)
        entries = _entries(key)
        if not BASIC_TYPES.issuperset(map(type, entries)):
            return getitem(self, entries)  # type: ignore[no-any-return]
        return self._viewed(operand, *indexed(operand.view, operand.tag, entries))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of shape () has no length: use item()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        whole = self[...]
        return (whole.select(0, index) for index in range(len(whole)))

    def select(self, dim: Axis, index: SupportsIndex) -> Self:
        """Return one index of one axis, without that axis.

        Examples
        --------
        >>> image = jt.zeros((4, 5, 3), "uint8", layout="HWC")
        >>> image.select("C", 0).layout
        Layout('HW')
        """
        operand = self._operand
        view, _, tag = SELECT.recipe(operand[0], operand[1], (dim, index))
        return self._viewed(operand, view, tag)

    def narrow(self, dim: Axis, start: SupportsIndex, length: SupportsIndex) -> Self:
        """Return `length` indices of one axis, from `start`, which may count from the end."""
        view, tag, _, _ = operand = self._operand
        axis = axis_of(dim, view.ndim, tag)
        extent, start, length = view.shape[axis], integer(start, "start"), integer(length, "length")
        if length < 0:
            raise ValueError(f"length must be 0 or more, not {brief(length)}")
        first = start + extent if start < 0 else start
        if not 0 <= first <= extent - length:
            raise IndexError(
                f"{brief(length)} indices from {brief(start)} do not fit in axis {axis} "
                f"of size {extent}"
            )
        tag = tag and tags.after_changing(tag, [] if length == extent else [axis])
        return self._viewed(operand, narrowed(view, axis, first, first + length), tag)

    def permute(self, dims: Axes = (), *more: Axis) -> Self:
        """Return the axes in another order, given as one sequence or one by one.

        Examples
        --------
        >>> jt.zeros((4, 5, 3), "uint8", layout="HWC").permute(2, 0, 1).layout
        Layout('CHW')
        """
        operand = self._operand
        view, _, tag = PERMUTE.recipe(operand[0], operand[1], (dims, *more) if more else dims)
        return self._viewed(operand, view, tag)

    def transpose(self, a: Axes | None = None, b: Axis | None = None) -> Self:
        """Return the tensor with two axes exchanged.

        As in NumPy, one sequence is the order of all axes, and no argument reverses them.
        """
        if b is None:
            return self.T if a is None else self.permute(a)
        view, tag, _, _ = self._operand
        order = list(range(view.ndim))
        first, second = axis_of(a, view.ndim, tag), axis_of(b, view.ndim, tag)
        order[first], order[second] = second, first
        return self.permute(order)

    @property
    def T(self) -> Self:
        """The view with all axes in reverse order."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Self:
        """The view with the last two axes exchanged."""
        if self.ndim < 2:
            raise ValueError(f"mT needs two axes or more, but the shape is {self.shape}")
        return self.transpose(-2, -1)

    def unfold(self, dim: Axis, size: SupportsIndex, step: SupportsIndex) -> Self:
        """Return windows along an axis, with their items on a new last axis. They may overlap.

        Examples
        --------
        >>> frames = jt.Tensor([1.0, 2.0, 3.0, 4.0, 5.0]).unfold(0, 3, 2)
        >>> jt.copy(frames, scale=[0.5, 1, 0.5], scale_dim=-1).tolist()
        [[0.5, 2.0, 1.5], [1.5, 4.0, 2.5]]
        """
        operand = self._operand
        view, _, tag = UNFOLD.recipe(operand[0], operand[1], (dim, size, step))
        return self._viewed(operand, view, tag)

    def flip(self, dims: Axes) -> Self:
        """Return the tensor with some axes reversed, by negative strides."""
        operand = self._operand
        view, _, tag = FLIP.recipe(operand[0], operand[1], dims)
        return self._viewed(operand, view, tag)

    def squeeze(self, dim: Axes | None = None, *, axis: Axes | None = None) -> Self:
        """Drop the axes of size 1, or those of them that `dim` names.

        `axis` is NumPy's `dim`, and may name only axes of size 1.
        """
        view, tag, _, _ = operand = self._operand
        if axis is not None:
            if dim is not None:
                raise TypeError("squeeze takes dim or axis, not both")
            dim = axis_set(axis, view.ndim, tag)
            if any(view.shape[each] != 1 for each in dim):
                raise ValueError(f"axis={brief(axis)} of shape {view.shape} must have size 1")
        axes = range(view.ndim) if dim is None else axis_set(dim, view.ndim, tag)
        dropped = tuple([each for each in axes if view.shape[each] == 1])
        return self._viewed(operand, view.squeeze(dropped), tags.after_dropping(tag, dropped))

    def unsqueeze(self, dim: SupportsIndex) -> Self:
        """Add an axis of size 1 at position `dim` of the result."""
        return self[(*BEFORE[numbered_axis(dim, self.ndim + 1)], None)]

    def expand(self, shape: Integers, *more: SupportsIndex) -> Self:
        """Repeat axes of size 1 and add leading axes, by zero strides. A -1 keeps a size."""
        view, tag, _, _ = operand = self._operand
        own, asked = view.shape, integers((shape, *more) if more else shape, "the shape")
        added = len(asked) - len(own)
        target = tuple(
            own[axis] if extent == -1 and 0 <= axis < len(own) else extent
            for axis, extent in enumerate(asked, -added)
        )
        if min(target, default=0) < 0:
            raise ValueError(
                f"cannot expand {own} to {brief(asked)}: sizes must be 0 or more, "
                "or -1 for an axis that exists"
            )
        check_broadcast(own, target, "a tensor")
        check_size(target, view.itemsize)
        grown = (axis for axis, extent in enumerate(own) if extent != target[axis])
        tag = None if added else tags.after_changing(tag, grown)
        return self._viewed(operand, broadcast(view, target), tag)

    def split(self, size_or_sizes: Integers, dim: Axis = 0) -> tuple[Self, ...]:
        """Cut an axis into parts of the given sizes, or of one size and a shorter last part.

        Examples
        --------
        >>> [part.tolist() for part in jt.Tensor([1, 2, 3, 4, 5]).split(2)]
        [[1, 2], [3, 4], [5]]
        """
        axis = axis_of(dim, self.ndim, self._operand.tag)
        lengths = part_lengths(size_or_sizes, self.shape[axis])
        starts = itertools.accumulate(lengths, initial=0)
        return tuple(map(self.narrow, itertools.repeat(axis), starts, lengths))

    # Copies, always or when no view will do

    def clone(self) -> Self:
        """Return a contiguous copy, bit for bit, with the same name and layout."""
        # Without its tag, block padding is copied like any other item.
        operand = self._operand
        copy = self._viewed(operand, operand.view, None)._copied(COPY)
        copy._operand = copy._operand.tagged(operand.tag)
        return copy

    def __deepcopy__(self, memo: object) -> Self:
        return self.clone()

    def __copy__(self) -> Self:
        """Duplicate own memory, and share borrowed memory."""
        return self._alias() if self.is_external else self.clone()

    def contiguous(self) -> Self:
        """Return a view if the tensor is contiguous, and else a copy that is."""
        return self._alias() if self.is_contiguous else self._copied(COPY)

    def astype(self, dtype: DTypeLike) -> Self:
        """Return a view if the dtype is the same, and else a converted copy.

        Examples
        --------
        >>> jt.Tensor([-1.5, 2.7, 1e9]).astype("uint8").tolist()
        [0, 2, 255]
        """
        dtype = as_dtype(dtype)
        return self._alias() if dtype == self.dtype else self._copied(COPY, dtype=dtype)

    def to(self, device: str) -> Self:
        """Return a view if the tensor is on `device`, and else a contiguous copy there.

        The copy has ended when this returns.
        """
        target = as_device(device)
        if target is self._operand.device:
            return self._alias()
        dense = self if self.is_contiguous else self.clone()
        return self._wrap(transferred(_current(dense), target), self._name, self.nbytes)

    def reshape(
        self,
        shape: Integers,
        *more: SupportsIndex,
        allowzero: bool | None = None,
        copy: bool | None = None,
    ) -> Self:
        """Return the items in another shape: a view if strides allow one, and else a copy.

        Parameters
        ----------
        shape : int or sequence of int, or separate integers
        allowzero : bool, optional
            As for `jittensor.reshape`.
        copy : bool, optional
            True always copies, and False raises `ValueError` rather than copy.

        Examples
        --------
        >>> jt.Tensor([1, 2, 3, 4]).reshape(2, -1).tolist()
        [[1, 2], [3, 4]]
        """
        view = (operand := self._operand).view
        new = reshaped(view.shape, view.size, (shape, *more) if more else shape, allowzero)
        if not view.size:
            check_size(new, view.itemsize)
        if copy is None or not flag(copy, "copy"):
            try:
                return self._viewed(operand, view.reshape(new, copy=False), None)
            except ValueError:
                if copy is not None:
                    raise ValueError(
                        f"shape {view.shape} with strides {view.strides} has no view of shape "
                        f"{new}: leave out copy=False to allow a copy"
                    ) from None
        return self._copied(RESHAPE, (new, True))

    def flatten(self) -> Self:
        """Return the items on one axis, as `reshape` does."""
        return self.reshape(-1)

    def to_layout(self, layout: Layout | str) -> Self:
        """Return the tensor dense in another layout: a view if it already is, and else a copy.

        Examples
        --------
        >>> image = jt.zeros((4, 5, 3), "uint8", layout="HWC")
        >>> blocked = image.to_layout("NCHW8c")
        >>> blocked.shape, blocked.sizes
        ((1, 1, 4, 5, 8), {'N': 1, 'C': 3, 'H': 4, 'W': 5})
        """
        operand, target = self._operand, Layout(layout)
        if unmoved := in_place(operand.view, operand.tag, target):
            return self._viewed(operand, *unmoved)
        return self._copied(TO_LAYOUT, (str(target), None, None, False))

    def __setitem__(self, key: Key, value: Any) -> None:
        """Write a value, which is broadcast and converted, and may overlap this tensor."""
        if not BASIC_TYPES.issuperset(map(type, entries := _entries(key))):
            setitem(self, entries, value)
            return
        target = self[entries]
        call(ASSIGN, as_source(target, value, None), target.shape, target, None, None)

    # Reuse as a buffer, and pickling

    def set_external_data(self, shape: Integers, dtype: DTypeLike, buffer: Any) -> None:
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
        """Replace borrowed memory with a copy that this tensor owns."""
        if self.is_external:
            copy = self.clone()
            self._operand, self._capacity = copy._operand, copy._capacity

    def resize(self, shape: Integers, dtype: DTypeLike | None = None) -> None:
        """Change the shape in place. The tensor keeps its own buffer if that is large enough.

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
        operand, dtype = self._operand, self.dtype if dtype is None else as_dtype(dtype)
        new = as_shape(shape, dtype.itemsize)
        strides, nbytes = dense_strides(new, dtype.itemsize), math.prod(new) * dtype.itemsize
        if nbytes <= self._capacity:
            self._operand = operand.at(0, new, strides, dtype)
            return
        empty = pinned_empty if type(operand.owner) is Pinned else operand.device.empty
        view, owner = empty(new, strides, dtype)
        self._operand, self._capacity = Operand(view, None, operand.device, owner), nbytes

    def move(self) -> Self:
        """Return a tensor with this one's memory, name and shape, and leave this one empty."""
        moved = self._wrap(self._operand, self._name, self._capacity)
        self._capacity, self._operand, self._name = 0, _NOTHING, ""
        return moved

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        dense = self._alias() if self.is_contiguous else self.clone()
        return Tensor, (), state.save(_current(dense), self._name, int(protocol))

    def __setstate__(self, saved: object) -> None:
        operand, device, name, data_type = state.load(saved)
        loaded = self._wrap(operand, name)
        # In band, pickle makes a bytearray or bytes for us alone. Out of band, the buffer is lent.
        if device is not CPU:
            loaded, data_type = loaded.to(device.name), bytearray
        elif data_type is bytes:
            loaded = loaded.clone()
        self._capacity = loaded.nbytes if data_type in (bytes, bytearray) else BORROWED
        self._operand, self._name = loaded._operand, name

    # Ways out

    def numpy(self) -> NDArray[Any]:
        """Return the values as a NumPy array: this tensor's memory, or from a GPU a copy."""
        return on_host(self._lent_operand()).view()

    def tolist(self) -> Any:
        """Return the values as nested lists of Python scalars."""
        return on_host(_current(self)).tolist()

    def item(self) -> Any:
        """Return the only item as a Python scalar."""
        if self.size != 1:
            raise MismatchError(
                f"a tensor of shape {self.shape} has {self.size} items, and a scalar needs one"
            )
        return on_host(_current(self)).item()

    def equals(self, other: Any) -> bool:
        """Say whether an array of any kind has the same shape, dtype and values.

        As in NumPy and PyTorch, NaN equals nothing.

        Examples
        --------
        >>> jt.Tensor([1, 2]).equals(np.array([1, 2]))
        True
        """
        theirs = kind_of(other).describe(other)
        if (self.shape, self.dtype) != (theirs.view.shape, theirs.view.dtype):
            return False
        return bool(np.array_equal(self.numpy(), on_host(theirs)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"an index is an integer of shape (), not {self.dtype} of {self.shape}")
        return int(self)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.shape else format(self.item(), spec)

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("==, != and `in` do not compare Tensors: use equals(), or numpy() first")

    __ne__ = __contains__ = __eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        values = self._printed()
        name = f", name={self.name!r}" if self.name else ""
        gap = "\n       " if "\n" in values else " "
        return f"Tensor({values},{gap}{self._summary()}{name})"

    def _printed(self) -> str:
        """Of a large tensor on a GPU, fetch only the edges that NumPy would show."""
        options = np.get_printoptions()
        threshold, edge = options["threshold"], options["edgeitems"]
        shown = self._viewed(self._operand, self._operand.view, None)
        if self._operand.device is not CPU and self.size > threshold:
            threshold, edges = 0, np.r_[: edge + 1, -edge:0]
            for axis, extent in enumerate(self.shape):
                if extent > len(edges):
                    shown = shown._copied(INDEX_SELECT, (axis, edges))
        return np.array2string(shown.numpy(), separator=", ", prefix="Tensor(", threshold=threshold)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self._operand.device is not CPU:
            raise ValueError(f"NumPy cannot share memory on {self.device}: leave out copy=False")
        return np.array(self.numpy(), dtype, copy=copy)

    @property
    def __array_struct__(self) -> object:
        # NumPy tries this before `__array_interface__`, and its capsule holds the memory.
        self._check_described(AttributeError)
        return self.numpy().__array_struct__

    @property
    def __array_interface__(self) -> dict[str, Any]:
        self._check_described(AttributeError)
        return self._lend()

    def __buffer__(self, flags: int) -> memoryview:
        self._check_described(BufferError)
        return self.numpy().data

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._operand.device is CPU:
            raise AttributeError("a tensor on the CPU has no __cuda_array_interface__")
        return self._lend() | {"stream": home_stream(self._operand.owner, self._operand.device)}

    def _check_described(self, error: type[Exception]) -> None:
        """Refuse the protocols that would lose the dtype, so that NumPy goes on to `__array__`."""
        if (
            self._operand.device is not CPU
            or self.dtype.kind not in "biufc"
            or is_extension(self.dtype)
        ):
            raise error(f"this protocol cannot carry {self.dtype} on {self.device}: use numpy()")

    def _lend(self) -> dict[str, Any]:
        """A consumer holds this Tensor and not its memory, so that must outlast a resize."""
        operand = self._lent_operand()
        self._lent = getattr(self, "_lent", {}) | {id(operand.owner): operand.owner}
        return interface_of(operand)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.dlpack_device(self._operand)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device = self._operand.device
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            device = dlpack.device_at(dl_device)
            if copy is False:
                raise BufferError(f"a tensor on {self.device} reaches {device.name} only by a copy")
        if device is CPU and stream not in (None, -1):
            raise BufferError(f"the CPU has no streams: pass stream=None, not {brief(stream)}")
        if device is not self._operand.device:
            operand, copy = self.to(device.name)._operand, True
        else:
            operand = self.clone()._operand if copy else self._lent_operand()
        if stream != -1 and operand.device is not CPU:
            make_ready(operand, as_stream(0 if stream is None else stream) or DEFAULT_STREAM)
        return dlpack.export(operand, max_version, bool(copy))


def _entries(key: Any) -> tuple[Any, ...]:
    entries = key if isinstance(key, tuple) else (key,)
    return entries if BASIC_TYPES.issuperset(map(type, entries)) else routed_key(entries)[0]


def borrow(buffer: Any) -> Operand:
    if buffer is None or isinstance(buffer, LITERALS):
        raise TypeError(
            f"{brief(buffer)} has no memory to borrow: pass bytes, an mmap, an array or the like"
        )
    return (isinstance(kind_of(buffer), UnknownKind) and buffer_of(buffer)) or held(buffer)


def held(data: Any) -> Operand:
    """Return an array for a Tensor, which may outlast the stream that is now current."""
    operand = kind_of(data).hold(data)
    make_ready(operand)
    return operand


def _current(x: Tensor) -> Operand:
    """Return a tensor's operand for reading or writing, since a library may move its memory."""
    operand = x._operand
    if type(owner := operand[3]) is not ndarray:
        return (known_kinds.get(type(owner)) or kind_of(owner)).current(operand)
    return operand


class TensorKind(Kind):
    def __init__(self) -> None:
        self.on_host: Allocator = 0

    describe = read = staticmethod(_current)

    def destination(self, x: Tensor) -> Operand:
        if type(owner := x._operand.owner) is not np.ndarray:
            kind_of(owner).check_writable(owner)
        return _current(x)

    def written(self, x: Tensor) -> None:
        if type(owner := x._operand.owner) is not np.ndarray:
            kind_of(owner).written(owner)

    def stream(self, x: Tensor, index: int) -> int:
        return home_stream(x._operand.owner, cuda_device(index))

    def result(self, view: Any, tag: Tag | None, device: Device, like: Any) -> Tensor:
        tensor = _new(Tensor)
        tensor._capacity = nbytes = view.nbytes
        owner = view.owner if device is not CPU else view if nbytes else None
        tensor._operand = new_tuple(Operand, (view, tag, device, owner))
        tensor._name = like._name if isinstance(like, Tensor) else ""
        return tensor
