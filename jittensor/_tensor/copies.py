"""The Tensor methods that copy, always or when no view will do."""

from collections.abc import Sequence
from typing import Any, Self

from jittensor._arrays.kind import LITERALS
from jittensor._arrays.operand import Operand
from jittensor._arrays.transfer import transferred
from jittensor._calls.call import call
from jittensor._checks import flag
from jittensor._devices import as_device
from jittensor._dtypes import as_dtype
from jittensor._geometry.form import Form
from jittensor._geometry.layout import Layout
from jittensor._operations import basic, relayout
from jittensor._operations.constants import as_constant
from jittensor._operations.recipe import Operation
from jittensor._tensor.views import ViewMethods
from jittensor_kernels.backend import backend_for


class CopyMethods(ViewMethods):
    __slots__ = ()

    def _copied(self, operation: Operation, *args: Any, dtype: Any = None) -> Self:
        result: Self = call(operation, self, args, None, dtype)
        return result

    def _alias(self) -> Self:
        return self._wrap(self._operand, self._name)

    def clone(self) -> Self:
        """Return a contiguous copy, bit for bit, with the same name and layout."""
        # Without its tag, block padding is copied like any other item.
        form = (operand := self._operand).form
        copy = self._viewed(operand, form.view, None)._copied(basic.copy)
        copy._operand = copy._operand.with_form(copy._form.tagged(form.tag))
        return copy

    def __deepcopy__(self, memo: object) -> Self:
        return self.clone()

    def __copy__(self) -> Self:
        """Duplicate own memory, and share borrowed memory."""
        return self._alias() if self.is_external else self.clone()

    def contiguous(self) -> Self:
        """Return a view if the tensor is contiguous, and else a copy that is."""
        return self._alias() if self.is_contiguous else self._copied(basic.copy)

    def astype(self, dtype: Any) -> Self:
        """Return a view if the dtype is the same, and else a converted copy.

        Examples
        --------
        >>> jt.Tensor([-1.5, 2.7, 1e9]).astype("uint8").tolist()
        [0, 2, 255]
        """
        dtype = as_dtype(dtype)
        return self._alias() if dtype == self.dtype else self._copied(basic.copy, dtype=dtype)

    def to(self, device: str) -> Self:
        """Return a view if the tensor is on `device`, and else a contiguous copy there.

        The copy has ended when this returns.
        """
        device = as_device(device)
        if device == self.device:
            return self._alias()
        dense = self if self.is_contiguous else self.clone()
        return self._wrap(transferred(dense._operand, device), self._name, self.nbytes)

    def reshape(
        self,
        shape: int | Sequence[int],
        *more: int,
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
        form = (operand := self._operand).form
        new = form.reshaped((shape, *more) if more else shape, allowzero)
        if copy is None or not flag(copy, "copy"):
            if view := form.view.reshape(new, form.dtype.itemsize):
                return self._viewed(operand, view, None)
            if copy is not None:
                raise ValueError(
                    f"shape {form.shape} with strides {form.strides} has no view of shape {new}: "
                    "leave out copy=False to allow a copy"
                )
        return self._copied(basic.reshape, new, True)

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
        if form := relayout.in_place(operand.form, target):
            return self._wrap(operand.with_form(form), self._name)
        return self._copied(relayout.to_layout, str(target), None, None)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Write a value, which is broadcast and converted, and may overlap this tensor."""
        target = self[key]
        if isinstance(value, (*LITERALS, str, bytes)) or value is None:
            constant = as_constant(value, self.dtype)
            memory = backend_for(self.device).upload(constant)
            form = Form.dense(constant.shape, self.dtype, self.device)
            value = self._wrap(Operand(memory.address, form, memory), "")
        call(basic.assign, value, (target.shape,), target)
