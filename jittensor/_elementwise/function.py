"""elementwise: the public function. It checks a call, and finds or compiles its loop."""

import collections
import itertools
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from jittensor._annotations import DTypeLike
from jittensor._arrays.kind import ALIGN_FROM, LITERALS, NUMPY
from jittensor._arrays.kinds import kind_of
from jittensor._arrays.meanings import check_no_palette, check_one_unit
from jittensor._arrays.operand import Operand
from jittensor._arrays.streams import Queue
from jittensor._call.call import check_one_device, zero_block_padding
from jittensor._call.refusals import out_dtype_error
from jittensor._checks import MismatchError, brief
from jittensor._devices.device import CPU, Device
from jittensor._dtypes import DType, as_dtype
from jittensor._elementwise.captures import is_dispatcher, key_of
from jittensor._elementwise.cpu import Kernel
from jittensor._elementwise.gpu import GpuKernel
from jittensor._elementwise.shapes import Outs
from jittensor._elementwise.values import value_dtype
from jittensor._geometry.tags import Tag, check_same_sizes, shared_tag
from jittensor._geometry.views import View
from jittensor_kernels.cpu.families.elementwise.job import MAX_OPERANDS
from jittensor_kernels.forks import loading

if TYPE_CHECKING:
    from jittensor._elementwise.compiler import Function

MAX_KEPT = 256
"""So many compiled functions and loops are remembered. Then the oldest goes."""

_NUMBERS = frozenset({bool, int, float, complex})

_kept: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()


def elementwise(
    function: Callable[..., object],
    *arrays: object,
    out: object = None,
    dtype: DTypeLike | tuple[DTypeLike | None, ...] | None = None,
) -> Any:
    """Apply your own function of scalars to arrays of any strides, in one pass over memory.

    Parameters
    ----------
    function : callable
        Takes one scalar of each array, and returns a scalar or a tuple of them. It is plain Python
        that Numba can compile, or an `njit` function. float16, bfloat16 and float8 arrive as
        float32. It compiles once for its dtypes, and again if a global or closure value changes.
    *arrays : array or number
        They broadcast as in NumPy. A number is a run-time value, so changing it compiles nothing.
        The result is of the first array's kind.
    out : array, or a tuple with an array or None for each result, optional
        It may be an input or overlap one: the result is as if all inputs were read before anything
        is written.
    dtype : dtype, or a tuple with a dtype or None for each result, optional
        By default that of `out`, or else what Numba infers. Results convert as in `copy`.

    Examples
    --------
    >>> a = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> jt.elementwise(lambda x, y, weight: x - weight * y, a, a.T, 0.5)
    array([[0.5, 0.5],
           [2. , 2. ]])
    """
    if type(function) is not FunctionType and not is_dispatcher(function):
        raise TypeError(
            f"{brief(function)} is not a Python or njit function: call it from a lambda"
        )
    outs = out if type(out) is tuple else () if out is None else (out,)
    for x in arrays:
        if type(x) is not np.ndarray and type(x) not in _NUMBERS:
            return _of_any_kind(function, arrays, out, dtype)
    for x in outs:
        if type(x) is not np.ndarray:
            return _of_any_kind(function, arrays, out, dtype)
    inputs = tuple(map(np.asarray, arrays))
    kernel = _kernel(function, inputs, outs, dtype)
    results = kernel.run(inputs, outs or (None,) * kernel.function.result_count, ALIGN_FROM)
    return results if kernel.function.gives_tuple else results[0]


def is_number(x: object) -> bool:
    """Say whether `x` is one number, which goes with arrays of any kind and on any device."""
    return isinstance(x, int | float | complex | np.generic)


def outs_of(out: Any) -> tuple[Any, ...]:
    """Return the entries of `out`, each an array or None."""
    return tuple(out) if isinstance(out, tuple | list) else () if out is None else (out,)


def snapshot(function: Any) -> Any:
    """Return a function for a later call, with the globals and closure values of this moment."""
    with loading():
        from jittensor._elementwise import compiler
    return compiler.snapshot(function)


def _of_any_kind(function: Any, arrays: tuple[Any, ...], out: Any, dtype: Any) -> Any:
    """Read other libraries' arrays as NumPy's, and give results of the first one's kind."""
    outs = outs_of(out)
    kinds = [kind_of(x) for x in (*arrays, *outs) if x is not None]
    if any(kind.has_metadata for kind in kinds):
        check_no_palette(arrays)
        check_one_unit(*arrays, *outs)
    deferring = [kind for kind in kinds if kind.is_wrapper]
    deferring += [kind_of(x) for x in outs if x is not None and kind_of(x).is_stored(x)]
    if deferring:
        return deferring[0].defer_elementwise(function, arrays, out, dtype)
    operands = []
    for x in arrays:
        if (operand := kind_of(x).read(x)) is None:
            return kind_of(x).defer_elementwise(function, arrays, out, dtype)
        operands.append(operand)
    targets = [None if x is None else kind_of(x).destination(x) for x in outs]
    placed = [each for each, x in zip(operands, arrays, strict=True) if not is_number(x)]
    placed += filter(None, targets)
    check_one_device(*[operand.device.name for operand in placed])
    device = placed[0].device if placed else CPU
    like = next((x for x in arrays if not isinstance(x, LITERALS)), None)
    kind, tag = NUMPY if like is None else kind_of(like), _tag_of(placed)

    inputs, given = tuple(x.view for x in operands), tuple(x and x.view for x in targets)
    kernel, queue = _kernel(function, inputs, given, dtype, device), None
    given = given or (None,) * kernel.function.result_count
    if device is CPU:
        views = kernel.run(inputs, given, kind.on_host)
    else:
        queue = Queue(device, [operand.owner for operand in placed])
        views = kernel.run(inputs, given, kind.allocator(device, None), queue)
    results = []
    for view, target in itertools.zip_longest(views, outs):
        if tag and tag.blocked_sizes:
            zero_block_padding(view, tag, queue)
        if target is not None:
            kind_of(target).written(target)
        results.append(kind.result(view, tag, device, like) if target is None else target)
    return tuple(results) if kernel.function.gives_tuple else results[0]


def _tag_of(operands: list[Operand]) -> Tag | None:
    """Return the results' tag. Blocks that hold different numbers of items do not broadcast."""
    tags = [operand.tag for operand in operands]
    tag = shared_tag(tags, max((operand.view.ndim for operand in operands), default=0))
    check_same_sizes(tags, tag)
    return tag


def _kernel(
    function: Any, inputs: tuple[View, ...], outs: Outs, dtype: Any, device: Device = CPU
) -> Any:
    """Return the `Kernel` or `GpuKernel` for a call's function and dtypes."""
    if dtype is not None:
        is_each = isinstance(dtype, tuple | list)
        dtype = (
            tuple([None if x is None else as_dtype(x) for x in dtype])
            if is_each
            else as_dtype(dtype)
        )
    typed = key_of(function), *[(x.dtype, not x.ndim) for x in inputs]
    key: Hashable = typed, dtype, *[None if out is None else out.dtype for out in outs]
    if device is not CPU:
        key = key, GpuKernel, *map(type, inputs)  # Numbers are passed by value.
    if (kernel := _kept.get(key)) is None:
        if not 0 < len(inputs) < MAX_OPERANDS:
            raise ValueError(f"elementwise takes 1 to {MAX_OPERANDS - 1} arrays, not {len(inputs)}")
        compiled = _kept.get(typed) or _keep(typed, _compiled(function, inputs))
        parts = compiled, inputs, _result_dtypes(compiled, outs, dtype)
        kernel = _keep(key, Kernel(*parts) if device is CPU else GpuKernel(*parts, device.name))
    return kernel


def _keep(key: Hashable, compiled: Any) -> Any:
    _kept[key] = compiled
    if len(_kept) > MAX_KEPT:
        _kept.popitem(last=False)
    return compiled


def _compiled(function: Any, inputs: tuple[View, ...]) -> "Function":
    dtypes = [value_dtype(x.dtype) for x in inputs]
    with loading():
        from jittensor._elementwise.compiler import Function
    compiled = Function(function, dtypes)
    if len(inputs) + compiled.result_count > MAX_OPERANDS:
        raise ValueError(f"a function may have at most {MAX_OPERANDS} arguments and results")
    return compiled


def _result_dtypes(compiled: "Function", outs: Outs, dtype: Any) -> list[DType]:
    count, dtypes = compiled.result_count, []
    outs, asked = outs or (None,) * count, dtype if type(dtype) is tuple else (dtype,) * count
    for name, each in ("out", outs), ("dtype", asked):
        if len(each) != count:
            raise MismatchError(
                f"the function has {count} result{'s' * (count > 1)}, but {name} has {len(each)}: "
                "pass a tuple with an entry for each"
            )
    for own, out, inferred in zip(asked, outs, compiled.result_dtypes, strict=True):
        if out is not None and own is not None and own != out.dtype:
            raise out_dtype_error(own, out.dtype)
        dtypes.append(out.dtype if out is not None else inferred if own is None else own)
    return dtypes
