"""Types of the public arguments. Optional libraries are matched by their methods, not imported.

A class of a library that is not installed would be `Any`, and so would match every argument.
"""

import array
from collections.abc import Iterable, Mapping, Sequence
from types import EllipsisType
from typing import (
    Any,
    Literal,
    Protocol,
    SupportsComplex,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    TypeVar,
)

from numpy import ndarray
from numpy.typing import DTypeLike as NumpyDTypeLike

Result = TypeVar("Result", covariant=True)


class _HasShape(Protocol):
    @property
    def shape(self) -> Any: ...


class _HasInterface(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


class _TensorLike(Protocol[Result]):
    def contiguous(self) -> Result: ...


class _JaxLike(Protocol[Result]):
    def block_until_ready(self) -> Result: ...


class _TorchDType(Protocol):
    @property
    def is_signed(self) -> bool: ...


Gives: TypeAlias = _TensorLike[Result] | _JaxLike[Result]
"""A `Tensor`, or an array of PyTorch or JAX. A `Parameter` gives a plain tensor."""

# These two stand for one argument each. NumPy's types hold `Any`, and mypy gives up on such an
# argument if two overloads take it as different types.
NumpyArray = TypeVar("NumpyArray", bound=ndarray[Any, Any])
AnyArray = TypeVar("AnyArray")

Out = TypeVar("Out", bound="_HasShape | _HasInterface | bytearray | memoryview | array.array[Any]")

Axis: TypeAlias = SupportsIndex | str
Axes: TypeAlias = Axis | Iterable[Axis]
Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Indices: TypeAlias = SupportsIndex | Sequence["Indices"] | _HasShape
Numbers: TypeAlias = SupportsFloat | Sequence["Numbers"] | _HasShape
Fill: TypeAlias = SupportsFloat | SupportsComplex | complex | Sequence[Any] | _HasShape
WidthsLike: TypeAlias = Integers | Iterable[Integers] | Mapping[Any, Integers]
_Step: TypeAlias = Indices | slice | EllipsisType | None
Key: TypeAlias = _Step | tuple[_Step, ...]
DTypeLike: TypeAlias = NumpyDTypeLike | _TorchDType
Mode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
BitOrder: TypeAlias = Literal["little", "big"]
Method: TypeAlias = Literal["absmax", "minmax"]
Side: TypeAlias = Literal["right", "left", "center"]


class Scaled(TypedDict, total=False):
    scale: Numbers | None
    bias: Numbers | None
    scale_dim: Axis | None


class Converted(Scaled, total=False):
    dtype: DTypeLike | None
