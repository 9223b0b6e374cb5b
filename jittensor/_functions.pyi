# Written by scripts/make_stubs.py. Do not edit.
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
from jittensor._annotations import AnyArray
from jittensor._annotations import Axes
from jittensor._annotations import Axis
from jittensor._annotations import BitOrder
from jittensor._annotations import Converted
from jittensor._annotations import DTypeLike
from jittensor._annotations import Fill
from jittensor._annotations import Gives
from jittensor._annotations import Indices
from jittensor._annotations import Integers
from jittensor._annotations import Key
from jittensor._annotations import Method
from jittensor._annotations import Mode
from jittensor._annotations import Numbers
from jittensor._annotations import NumpyArray
from jittensor._annotations import Out
from jittensor._annotations import Result
from jittensor._annotations import Scaled
from jittensor._annotations import Side
from jittensor._annotations import WidthsLike
from jittensor._geometry.layout import Layout
from jittensor._ops.dynamic_quantize import Quantized
from numpy.typing import NDArray
from typing import Any
from typing import SupportsFloat
from typing import SupportsIndex
from typing import Unpack
from typing import overload

@overload
def concat(
    arrays: Sequence[object], dim: Axis | None = 0, *, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def concat(
    arrays: Sequence[Gives[Result]], dim: Axis | None = 0, *, out: None = None,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def concat(
    arrays: Sequence[NumpyArray], dim: Axis | None = 0, *, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def concat(
    arrays: Sequence[AnyArray], dim: Axis | None = 0, *, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def copy(
    x: object, *, dim_order: Axes | None = None, out: Out, progress: bool = False,
    **common: Unpack[Converted],
) -> Out: ...
@overload
def copy(
    x: Gives[Result], *, dim_order: Axes | None = None, out: None = None, progress: bool = False,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def copy(
    x: NumpyArray, *, dim_order: Axes | None = None, out: None = None, progress: bool = False,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def copy(
    x: AnyArray, *, dim_order: Axes | None = None, out: None = None, progress: bool = False,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def dequantize(
    x: object, *, scale: Numbers, zero_point: Numbers = 0, bias: Numbers | None = None,
    codebook: Numbers | None = None, block: Integers | None = None, packed: DTypeLike | None = None,
    pack_dim: Axis = -1, size: SupportsIndex | None = None, bitorder: BitOrder = 'little',
    dtype: DTypeLike | None = None, out: Out,
) -> Out: ...
@overload
def dequantize(
    x: Gives[Result], *, scale: Numbers, zero_point: Numbers = 0, bias: Numbers | None = None,
    codebook: Numbers | None = None, block: Integers | None = None, packed: DTypeLike | None = None,
    pack_dim: Axis = -1, size: SupportsIndex | None = None, bitorder: BitOrder = 'little',
    dtype: DTypeLike | None = None, out: None = None,
) -> Result: ...
@overload
def dequantize(
    x: NumpyArray, *, scale: Numbers, zero_point: Numbers = 0, bias: Numbers | None = None,
    codebook: Numbers | None = None, block: Integers | None = None, packed: DTypeLike | None = None,
    pack_dim: Axis = -1, size: SupportsIndex | None = None, bitorder: BitOrder = 'little',
    dtype: DTypeLike | None = None, out: None = None,
) -> NDArray[Any]: ...
@overload
def dequantize(
    x: AnyArray, *, scale: Numbers, zero_point: Numbers = 0, bias: Numbers | None = None,
    codebook: Numbers | None = None, block: Integers | None = None, packed: DTypeLike | None = None,
    pack_dim: Axis = -1, size: SupportsIndex | None = None, bitorder: BitOrder = 'little',
    dtype: DTypeLike | None = None, out: None = None,
) -> Any: ...

@overload
def diagonal(
    x: object, offset: SupportsIndex = 0, dim1: Axis = 0, dim2: Axis = 1, *, out: Out,
    **common: Unpack[Converted],
) -> Out: ...
@overload
def diagonal(
    x: Gives[Result], offset: SupportsIndex = 0, dim1: Axis = 0, dim2: Axis = 1, *,
    out: None = None, **common: Unpack[Converted],
) -> Result: ...
@overload
def diagonal(
    x: NumpyArray, offset: SupportsIndex = 0, dim1: Axis = 0, dim2: Axis = 1, *, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def diagonal(
    x: AnyArray, offset: SupportsIndex = 0, dim1: Axis = 0, dim2: Axis = 1, *, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

def dynamic_quantize(
    x: object, dtype: DTypeLike, *, block: Integers | None = None, method: Method = 'absmax',
    scale_dtype: DTypeLike = 'float32', pack_dim: Axis | None = None,
) -> Quantized: ...

@overload
def flip(x: object, dims: Axes, *, out: Out, **common: Unpack[Converted]) -> Out: ...
@overload
def flip(
    x: Gives[Result], dims: Axes, *, out: None = None, **common: Unpack[Converted],
) -> Result: ...
@overload
def flip(
    x: NumpyArray, dims: Axes, *, out: None = None, **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def flip(x: AnyArray, dims: Axes, *, out: None = None, **common: Unpack[Converted]) -> Any: ...

@overload
def getitem(
    x: object, key: Key, *, out: Out, dtype: DTypeLike | None = None, scale: Numbers | None = None,
    bias: Numbers | None = None,
) -> Out: ...
@overload
def getitem(
    x: Gives[Result], key: Key, *, out: None = None, dtype: DTypeLike | None = None,
    scale: Numbers | None = None, bias: Numbers | None = None,
) -> Result: ...
@overload
def getitem(
    x: NumpyArray, key: Key, *, out: None = None, dtype: DTypeLike | None = None,
    scale: Numbers | None = None, bias: Numbers | None = None,
) -> NDArray[Any]: ...
@overload
def getitem(
    x: AnyArray, key: Key, *, out: None = None, dtype: DTypeLike | None = None,
    scale: Numbers | None = None, bias: Numbers | None = None,
) -> Any: ...

def index_copy(
    target: AnyArray, dim: Axis, indices: Indices, source: object, **common: Unpack[Scaled],
) -> AnyArray: ...

@overload
def index_select(
    x: object, dim: Axis, indices: Indices, *, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def index_select(
    x: Gives[Result], dim: Axis, indices: Indices, *, out: None = None, **common: Unpack[Converted],
) -> Result: ...
@overload
def index_select(
    x: NumpyArray, dim: Axis, indices: Indices, *, out: None = None, **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def index_select(
    x: AnyArray, dim: Axis, indices: Indices, *, out: None = None, **common: Unpack[Converted],
) -> Any: ...

@overload
def normalize(
    x: object, layout: Layout | str, *, mean: Numbers = 0, std: Numbers = 1,
    source: Layout | str | None = None, sizes: Mapping[str, int] | None = None,
    value_range: Iterable[SupportsFloat] | None = None, swap_rb: bool = False, out: Out,
    dtype: DTypeLike | None = None,
) -> Out: ...
@overload
def normalize(
    x: Gives[Result], layout: Layout | str, *, mean: Numbers = 0, std: Numbers = 1,
    source: Layout | str | None = None, sizes: Mapping[str, int] | None = None,
    value_range: Iterable[SupportsFloat] | None = None, swap_rb: bool = False, out: None = None,
    dtype: DTypeLike | None = None,
) -> Result: ...
@overload
def normalize(
    x: NumpyArray, layout: Layout | str, *, mean: Numbers = 0, std: Numbers = 1,
    source: Layout | str | None = None, sizes: Mapping[str, int] | None = None,
    value_range: Iterable[SupportsFloat] | None = None, swap_rb: bool = False, out: None = None,
    dtype: DTypeLike | None = None,
) -> NDArray[Any]: ...
@overload
def normalize(
    x: AnyArray, layout: Layout | str, *, mean: Numbers = 0, std: Numbers = 1,
    source: Layout | str | None = None, sizes: Mapping[str, int] | None = None,
    value_range: Iterable[SupportsFloat] | None = None, swap_rb: bool = False, out: None = None,
    dtype: DTypeLike | None = None,
) -> Any: ...

@overload
def pack(
    x: object, bits: SupportsIndex, dim: Axis = -1, *, bitorder: BitOrder = 'little', out: Out,
) -> Out: ...
@overload
def pack(
    x: Gives[Result], bits: SupportsIndex, dim: Axis = -1, *, bitorder: BitOrder = 'little',
    out: None = None,
) -> Result: ...
@overload
def pack(
    x: NumpyArray, bits: SupportsIndex, dim: Axis = -1, *, bitorder: BitOrder = 'little',
    out: None = None,
) -> NDArray[Any]: ...
@overload
def pack(
    x: AnyArray, bits: SupportsIndex, dim: Axis = -1, *, bitorder: BitOrder = 'little',
    out: None = None,
) -> Any: ...

@overload
def pad(
    x: object, widths: WidthsLike, *, mode: Mode = 'constant', value: Fill = 0, out: Out,
    **common: Unpack[Converted],
) -> Out: ...
@overload
def pad(
    x: Gives[Result], widths: WidthsLike, *, mode: Mode = 'constant', value: Fill = 0,
    out: None = None, **common: Unpack[Converted],
) -> Result: ...
@overload
def pad(
    x: NumpyArray, widths: WidthsLike, *, mode: Mode = 'constant', value: Fill = 0,
    out: None = None, **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def pad(
    x: AnyArray, widths: WidthsLike, *, mode: Mode = 'constant', value: Fill = 0, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def pad_stack(
    arrays: Sequence[object], *, value: Fill = 0, shape: Integers | None = None,
    multiple_of: Integers = 1, side: Side = 'right', out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def pad_stack(
    arrays: Sequence[Gives[Result]], *, value: Fill = 0, shape: Integers | None = None,
    multiple_of: Integers = 1, side: Side = 'right', out: None = None, **common: Unpack[Converted],
) -> Result: ...
@overload
def pad_stack(
    arrays: Sequence[NumpyArray], *, value: Fill = 0, shape: Integers | None = None,
    multiple_of: Integers = 1, side: Side = 'right', out: None = None, **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def pad_stack(
    arrays: Sequence[AnyArray], *, value: Fill = 0, shape: Integers | None = None,
    multiple_of: Integers = 1, side: Side = 'right', out: None = None, **common: Unpack[Converted],
) -> Any: ...

@overload
def permute(
    x: object, dims: Axes, *, out: Out, progress: bool = False, **common: Unpack[Converted],
) -> Out: ...
@overload
def permute(
    x: Gives[Result], dims: Axes, *, out: None = None, progress: bool = False,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def permute(
    x: NumpyArray, dims: Axes, *, out: None = None, progress: bool = False,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def permute(
    x: AnyArray, dims: Axes, *, out: None = None, progress: bool = False,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def quantize(
    x: object, dtype: DTypeLike, *, scale: Numbers, zero_point: Numbers = 0,
    block: Integers | None = None, pack_dim: Axis | None = None, bitorder: BitOrder = 'little',
    out: Out,
) -> Out: ...
@overload
def quantize(
    x: Gives[Result], dtype: DTypeLike, *, scale: Numbers, zero_point: Numbers = 0,
    block: Integers | None = None, pack_dim: Axis | None = None, bitorder: BitOrder = 'little',
    out: None = None,
) -> Result: ...
@overload
def quantize(
    x: NumpyArray, dtype: DTypeLike, *, scale: Numbers, zero_point: Numbers = 0,
    block: Integers | None = None, pack_dim: Axis | None = None, bitorder: BitOrder = 'little',
    out: None = None,
) -> NDArray[Any]: ...
@overload
def quantize(
    x: AnyArray, dtype: DTypeLike, *, scale: Numbers, zero_point: Numbers = 0,
    block: Integers | None = None, pack_dim: Axis | None = None, bitorder: BitOrder = 'little',
    out: None = None,
) -> Any: ...

@overload
def rearrange(
    x: object, pattern: str, /, *, out: Out, dtype: DTypeLike | int | None = None,
    scale: Numbers | None = None, bias: Numbers | None = None, scale_dim: Axis | None = None,
    **axis_lengths: SupportsIndex,
) -> Out: ...
@overload
def rearrange(
    x: Sequence[Gives[Result]] | Gives[Result], pattern: str, /, *, out: int | None = None,
    dtype: DTypeLike | int | None = None, scale: Numbers | None = None, bias: Numbers | None = None,
    scale_dim: Axis | None = None, **axis_lengths: SupportsIndex,
) -> Result: ...
@overload
def rearrange(
    x: Sequence[NumpyArray] | NumpyArray, pattern: str, /, *, out: int | None = None,
    dtype: DTypeLike | int | None = None, scale: Numbers | None = None, bias: Numbers | None = None,
    scale_dim: Axis | None = None, **axis_lengths: SupportsIndex,
) -> NDArray[Any]: ...
@overload
def rearrange(
    x: Sequence[AnyArray] | AnyArray, pattern: str, /, *, out: int | None = None,
    dtype: DTypeLike | int | None = None, scale: Numbers | None = None, bias: Numbers | None = None,
    scale_dim: Axis | None = None, **axis_lengths: SupportsIndex,
) -> Any: ...

@overload
def repeat(
    x: object, pattern: str, /, *, out: Out, dtype: DTypeLike | int | None = None,
    scale: Numbers | None = None, bias: Numbers | None = None, scale_dim: Axis | None = None,
    **axis_lengths: SupportsIndex,
) -> Out: ...
@overload
def repeat(
    x: Sequence[Gives[Result]] | Gives[Result], pattern: str, /, *, out: int | None = None,
    dtype: DTypeLike | int | None = None, scale: Numbers | None = None, bias: Numbers | None = None,
    scale_dim: Axis | None = None, **axis_lengths: SupportsIndex,
) -> Result: ...
@overload
def repeat(
    x: Sequence[NumpyArray] | NumpyArray, pattern: str, /, *, out: int | None = None,
    dtype: DTypeLike | int | None = None, scale: Numbers | None = None, bias: Numbers | None = None,
    scale_dim: Axis | None = None, **axis_lengths: SupportsIndex,
) -> NDArray[Any]: ...
@overload
def repeat(
    x: Sequence[AnyArray] | AnyArray, pattern: str, /, *, out: int | None = None,
    dtype: DTypeLike | int | None = None, scale: Numbers | None = None, bias: Numbers | None = None,
    scale_dim: Axis | None = None, **axis_lengths: SupportsIndex,
) -> Any: ...

@overload
def repeat_interleave(
    x: object, repeats: Indices, dim: Axis | None, *, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def repeat_interleave(
    x: Gives[Result], repeats: Indices, dim: Axis | None, *, out: None = None,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def repeat_interleave(
    x: NumpyArray, repeats: Indices, dim: Axis | None, *, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def repeat_interleave(
    x: AnyArray, repeats: Indices, dim: Axis | None, *, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def reshape(
    x: object, shape: Integers, *, allowzero: bool | None = None, out: Out,
    **common: Unpack[Converted],
) -> Out: ...
@overload
def reshape(
    x: Gives[Result], shape: Integers, *, allowzero: bool | None = None, out: None = None,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def reshape(
    x: NumpyArray, shape: Integers, *, allowzero: bool | None = None, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def reshape(
    x: AnyArray, shape: Integers, *, allowzero: bool | None = None, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def roll(
    x: object, shifts: Integers, dims: Axes | None = None, *, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def roll(
    x: Gives[Result], shifts: Integers, dims: Axes | None = None, *, out: None = None,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def roll(
    x: NumpyArray, shifts: Integers, dims: Axes | None = None, *, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def roll(
    x: AnyArray, shifts: Integers, dims: Axes | None = None, *, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def rot90(
    x: object, k: SupportsIndex = 1, dims: Axes = (0, 1), *, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def rot90(
    x: Gives[Result], k: SupportsIndex = 1, dims: Axes = (0, 1), *, out: None = None,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def rot90(
    x: NumpyArray, k: SupportsIndex = 1, dims: Axes = (0, 1), *, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def rot90(
    x: AnyArray, k: SupportsIndex = 1, dims: Axes = (0, 1), *, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def select(
    x: object, dim: Axis, index: SupportsIndex, *, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def select(
    x: Gives[Result], dim: Axis, index: SupportsIndex, *, out: None = None,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def select(
    x: NumpyArray, dim: Axis, index: SupportsIndex, *, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def select(
    x: AnyArray, dim: Axis, index: SupportsIndex, *, out: None = None, **common: Unpack[Converted],
) -> Any: ...

def setitem(
    target: AnyArray, key: Key, source: object, *, scale: Numbers | None = None,
    bias: Numbers | None = None,
) -> AnyArray: ...

@overload
def stack(
    arrays: Sequence[object], dim: SupportsIndex = 0, *, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def stack(
    arrays: Sequence[Gives[Result]], dim: SupportsIndex = 0, *, out: None = None,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def stack(
    arrays: Sequence[NumpyArray], dim: SupportsIndex = 0, *, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def stack(
    arrays: Sequence[AnyArray], dim: SupportsIndex = 0, *, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def take_along_dim(
    x: object, indices: Indices, dim: Axis, *, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def take_along_dim(
    x: Gives[Result], indices: Indices, dim: Axis, *, out: None = None, **common: Unpack[Converted],
) -> Result: ...
@overload
def take_along_dim(
    x: NumpyArray, indices: Indices, dim: Axis, *, out: None = None, **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def take_along_dim(
    x: AnyArray, indices: Indices, dim: Axis, *, out: None = None, **common: Unpack[Converted],
) -> Any: ...

@overload
def tile(x: object, reps: Integers, *, out: Out, **common: Unpack[Converted]) -> Out: ...
@overload
def tile(
    x: Gives[Result], reps: Integers, *, out: None = None, **common: Unpack[Converted],
) -> Result: ...
@overload
def tile(
    x: NumpyArray, reps: Integers, *, out: None = None, **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def tile(x: AnyArray, reps: Integers, *, out: None = None, **common: Unpack[Converted]) -> Any: ...

@overload
def to_layout(
    x: object, layout: Layout | str, *, source: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None, out: Out, **common: Unpack[Converted],
) -> Out: ...
@overload
def to_layout(
    x: Gives[Result], layout: Layout | str, *, source: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None, out: None = None, **common: Unpack[Converted],
) -> Result: ...
@overload
def to_layout(
    x: NumpyArray, layout: Layout | str, *, source: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None, out: None = None, **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def to_layout(
    x: AnyArray, layout: Layout | str, *, source: Layout | str | None = None,
    sizes: Mapping[str, int] | None = None, out: None = None, **common: Unpack[Converted],
) -> Any: ...

@overload
def unfold(
    x: object, dim: Axis, size: SupportsIndex, step: SupportsIndex, *, out: Out,
    **common: Unpack[Converted],
) -> Out: ...
@overload
def unfold(
    x: Gives[Result], dim: Axis, size: SupportsIndex, step: SupportsIndex, *, out: None = None,
    **common: Unpack[Converted],
) -> Result: ...
@overload
def unfold(
    x: NumpyArray, dim: Axis, size: SupportsIndex, step: SupportsIndex, *, out: None = None,
    **common: Unpack[Converted],
) -> NDArray[Any]: ...
@overload
def unfold(
    x: AnyArray, dim: Axis, size: SupportsIndex, step: SupportsIndex, *, out: None = None,
    **common: Unpack[Converted],
) -> Any: ...

@overload
def unpack(
    x: object, dtype: DTypeLike, dim: Axis = -1, *, size: SupportsIndex | None = None,
    bitorder: BitOrder = 'little', out: Out,
) -> Out: ...
@overload
def unpack(
    x: Gives[Result], dtype: DTypeLike, dim: Axis = -1, *, size: SupportsIndex | None = None,
    bitorder: BitOrder = 'little', out: None = None,
) -> Result: ...
@overload
def unpack(
    x: NumpyArray, dtype: DTypeLike, dim: Axis = -1, *, size: SupportsIndex | None = None,
    bitorder: BitOrder = 'little', out: None = None,
) -> NDArray[Any]: ...
@overload
def unpack(
    x: AnyArray, dtype: DTypeLike, dim: Axis = -1, *, size: SupportsIndex | None = None,
    bitorder: BitOrder = 'little', out: None = None,
) -> Any: ...
