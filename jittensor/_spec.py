"""Spec: an array described without its data."""

from collections.abc import Mapping, Sequence
from typing import Any

from jittensor._annotations import DTypeLike, Integers
from jittensor._arrays.described import Described
from jittensor._arrays.operand import Operand, checked_geometry
from jittensor._checks import Shape
from jittensor._devices.names import as_device
from jittensor._dtypes import as_dtype
from jittensor._geometry.layout import Layout
from jittensor._geometry.tags import as_tag
from jittensor._geometry.views import shape_only


class Spec(Described):
    """The shape, dtype, device and layout of an array that need not exist yet.

    Parameters
    ----------
    shape : sequence of int
        The stored shape.
    dtype : dtype or str
    device : str
        It need not be present.
    strides : sequence of int, optional
        In bytes. With none, a plan takes any strides, and ``==`` assumes row-major ones.
    layout : Layout or str, optional
    sizes : mapping, optional
        The true size of each blocked letter.

    Examples
    --------
    >>> jt.Spec((1, 224, 224, 3), "uint8", layout="NHWC").sizes
    {'N': 1, 'H': 224, 'W': 224, 'C': 3}
    """

    __module__ = "jittensor"  # pickles name it, and no other module is permanent
    __slots__ = ("_has_strides", "_operand")
    _has_strides: bool

    def __init__(
        self,
        shape: Integers,
        dtype: DTypeLike,
        device: str = "cpu",
        strides: Sequence[int] | None = None,
        layout: Layout | str | None = None,
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        dtype, home = as_dtype(dtype), as_device(device)
        shape, steps = checked_geometry(shape, strides, dtype)
        tag = as_tag(layout, sizes, shape)
        self._operand = Operand(shape_only(shape, dtype, steps), tag, home, None)
        self._has_strides = strides is not None

    @classmethod
    def _of(cls, operand: Operand, has_strides: bool) -> "Spec":
        spec, (view, tag, device, _) = object.__new__(cls), operand
        spec._operand = Operand(shape_only(view.shape, view.dtype, view.strides), tag, device, None)
        spec._has_strides = has_strides
        return spec

    @property
    def strides(self) -> Shape | None:
        """The step of each axis in bytes, or None for any."""
        return self._operand.view.strides if self._has_strides else None

    def _key(self) -> tuple[Any, ...]:
        view, tag, device, _ = self._operand
        return view.shape, view.strides, view.dtype, device, tag

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Spec) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return Spec, (self.shape, self.dtype, self.device, self.strides, self.layout, self.sizes)

    def __repr__(self) -> str:
        strides = f", strides={self.strides}" if self._has_strides else ""
        return f"Spec({self._summary()}{strides})"
