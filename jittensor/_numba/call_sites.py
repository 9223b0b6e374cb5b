"""Python's part of a call from an `njit` function: set it up once, and take over a refused one."""

import contextlib
import ctypes
import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jittensor._libraries  # noqa: F401 (a cached function may be the first to use us)
from jittensor._arrays.members import has_gaps
from jittensor._dtypes import DType
from jittensor._geometry.views import View
from jittensor._ops import concat, copy, flip, index_select, permute, reshape, select, stack
from jittensor_kernels import entry
from jittensor_kernels.address import address_of
from jittensor_kernels.conversions import BY_MEMBERS, conversion_for
from jittensor_kernels.cpu.threads.count import single_threaded
from jittensor_kernels.entry.compiled_calls import (
    DESCRIPTION_HEAD,
    VERSION,
    CallSite,
    Function,
    Request,
)
from jittensor_kernels.memory_views import readable
from jittensor_kernels.record import WORD, Words, permanent
from jittensor_kernels.structs import Known

FUNCTIONS: dict[Function, Callable[..., Any]] = {
    Function.copy: copy.copy,
    Function.permute: permute.permute,
    Function.select: select.select,
    Function.reshape: reshape.reshape,
    Function.flip: flip.flip,
    Function.index_select: index_select.index_select,
    Function.concat: concat.concat,
    Function.stack: stack.stack,
}

_MAX_ERRORS = 256
"""So many are kept. Compiled code raises each at once, so few are still needed."""

_errors: dict[int, BaseException] = {}
_tickets = itertools.count(1)


class Types(NamedTuple):
    """What Numba knows of a call when it compiles. A user's cached code holds this as a pickle."""

    version: int
    function: str
    inputs: tuple[DType, ...]
    """One dtype for all the inputs, or one for each."""
    indices: DType | None
    dtype: DType | None
    out: DType | None
    is_writable: bool

    @property
    def result(self) -> DType:
        return next(each for each in (self.out, self.dtype, self.inputs[0]) if each is not None)


class KeptError(Exception):
    """Compiled code can raise only a class that it knows. Making this one gives the real error."""

    def __new__(cls, ticket: int) -> Any:
        # Python makes it twice, so the error has to stay.
        return _errors.get(ticket) or MemoryError("a call from an njit function failed")


@functools.cache
def site_of(types: Types) -> int:
    """Return the address of a `CallSite`."""
    if types.version != VERSION:
        raise RuntimeError(
            "this function was cached by Numba with another release of jittensor: "
            "delete its .nbi and .nbc files, which are usually in __pycache__"
        )
    site, source = CallSite(permanent(CallSite.nbytes)), types.inputs[0]
    site.enter, words = entry.loaded("compiled")
    site.known, site.function = Known(address_of(words)), Function[types.function]
    site.in_python = entry.immortal(functools.partial(_in_python, types))
    entry.immortal((words, types))
    site.source_dtype, site.index_dtype, site.dtype = map(id, (source, types.indices, types.result))
    is_uniform, is_chosen = (
        len(set(types.inputs)) == 1,
        types.dtype is not None or types.out is not None,
    )
    with contextlib.suppress(TypeError):
        if (conversion := conversion_for(source, types.result, 0)) is not BY_MEMBERS:
            site.conversion, site.parts = conversion
            agree = types.dtype is None or types.dtype == types.result
            site.can_measure = agree and types.is_writable and (is_uniform or is_chosen)
    # Kernels write whole records, and the gaps in those of `out` may hold other fields.
    site.can_bind = is_uniform and not (types.out is not None and has_gaps(types.out))
    if sys.platform == "linux":
        site.madvise = ctypes.cast(ctypes.CDLL(None).madvise, ctypes.c_void_p).value or 0
    return site.address


def find_site(types: Types) -> int:
    """Return what `site_of` does, or minus the ticket of its exception."""
    try:
        return site_of(types)
    except BaseException as error:
        return -_keep(error)


def _in_python(types: Types, address: int, is_alone: int, *pending: Any) -> int:
    """Make the call from Python. `pending` has the type and value of an error, if one came."""
    try:
        if pending:
            raise pending[-1] if isinstance(pending[-1], BaseException) else pending[0]
        with single_threaded() if is_alone else contextlib.nullcontext():
            _call(types, Request(address))
    except BaseException as error:
        return _keep(error)
    return 0


def _call(types: Types, request: Request) -> None:
    function, description = Function[types.function], request.inputs
    inputs = []
    for dtype in itertools.islice(itertools.cycle(types.inputs), request.input_count):
        inputs.append(_view(description, dtype))
        description = Words(description.address + (DESCRIPTION_HEAD + 2 * inputs[-1].ndim) * WORD)
    numbers = tuple(request.numbers[number] for number in range(request.number_count))
    arguments: tuple[Any, ...] = numbers
    if function >= Function.concat:
        arguments = numbers or (None,)
    elif types.indices is not None:
        arguments = *numbers, _view(request.indices, types.indices)
    elif function in (Function.permute, Function.reshape, Function.flip):
        arguments = (numbers,)
    out = _view(request.out, types.result, types.is_writable) if request.out.address else None
    if out is not None and out.dtype.isalignedstruct:
        # Gaps in an aligned record would pass for padding, and we cannot see the array under it.
        out = out.view((f"V{out.itemsize}", dict(out.dtype.fields or {})))
    x = inputs if function >= Function.concat else inputs[0]
    result = FUNCTIONS[function](x, *arguments, out=out, dtype=types.dtype)
    for axis, extent in enumerate(result.shape):
        request.shape[axis] = extent


def _view(description: Words, dtype: DType, is_writable: bool = False) -> View:
    rank, data = description[0], description[2]
    sizes = tuple(description[DESCRIPTION_HEAD + number] for number in range(2 * rank))
    return readable(data, sizes[:rank], sizes[rank:], dtype, None, not is_writable)


def _keep(error: BaseException) -> int:
    ticket = next(_tickets)
    # The frames of its traceback hold views of memory that Numba may free.
    _errors[ticket], error.__context__ = error.with_traceback(None), None
    _errors.pop(ticket - _MAX_ERRORS, None)
    return ticket
