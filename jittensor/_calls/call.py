"""Finds the job for a call and runs it.

Plain NumPy arrays have a short way in, keyed on their own attributes. It only repeats what the full
way has accepted before, and leaves anything unusual to it.
"""

from collections.abc import Hashable, Sequence
from marshal import dumps
from operator import attrgetter
from typing import Any, NamedTuple

from numpy import ndarray

from jittensor._arrays.kinds import kind_of
from jittensor._arrays.operand import Operand
from jittensor._calls.cache import MARSHAL_VERSION, JobCache, plain
from jittensor._calls.coefficients import Coefficients
from jittensor._calls.job import Job, Request
from jittensor._calls.run import describe_out, run, run_on_ndarrays
from jittensor._dask import any_lazy
from jittensor._dtypes import DType, as_dtype
from jittensor._geometry.form import Form
from jittensor._operations import basic
from jittensor._operations.recipe import Operation
from jittensor_kernels.forks import loading

_cache = JobCache(2048)
_jobs = _cache.jobs
_geometry = attrgetter("shape", "strides", "dtype")


class Deferred(NamedTuple):
    """Passed as `x`, it makes a function return its `Request` and `out` instead of running."""

    is_list: bool


def call(
    operation: Operation,
    x: Any,
    args: tuple[Any, ...],
    out: Any = None,
    dtype: Any = None,
    coefs: Coefficients | None = None,
    table: Any = None,
) -> Any:
    if dtype is not None:
        dtype = as_dtype(dtype)
    key = None
    if type(x) is ndarray and (out is None or type(out) is ndarray):
        try:
            key = (
                operation,
                dumps(args, MARSHAL_VERSION),
                dtype,
                coefs and coefs.scaling,
                out is None or (out.shape, out.strides, out.dtype),
                x.shape,
                x.strides,
                x.dtype,
            )
        except ValueError:
            return call(operation, x, _plain(args), out, dtype, coefs, table)
        if job := _jobs.get(key):
            constants = job.constants(coefs, table) if job.has_constants else ()
            result = run_on_ndarrays(job, (x, *constants), out)
            if result is not None:
                return result
    if type(x) is Deferred:
        return Request(operation, _plain(args), dtype, coefs, table), out
    if any_lazy((x,)):
        return _call_lazily(Request(operation, _plain(args), dtype, coefs, table), (x,), out)
    operand = kind_of(x).describe(x)
    request = operation, args, dtype, coefs, table
    return _call_in_full(request, x, (operand,), (operand.form,), out, key)


def call_select(
    x: Any, dim: Any, index: Any, out: Any, dtype: Any, coefs: Coefficients | None
) -> Any:
    """Copy a view where possible. Then every index shares one job, and a loop plans once."""
    if type(x) is Deferred or any_lazy((x,)) or (coefs and coefs.scaling.dim is not None):
        return call(basic.select, x, (dim, index), out, dtype, coefs)
    view = kind_of(x).describe(x).select(dim, index)
    request = basic.copy, (), None if dtype is None else as_dtype(dtype), coefs, None
    return _call_in_full(request, x, (view,), (view.form,), out, None)


def call_many(
    operation: Operation,
    arrays: Any,
    args: tuple[Any, ...],
    out: Any,
    dtype: Any,
    coefs: Coefficients | None,
) -> Any:
    if type(arrays) is Deferred:
        return call(operation, arrays, args, out, dtype, coefs)
    arrays = listed(arrays)
    request = Request(operation, _plain(args), None if dtype is None else as_dtype(dtype), coefs)
    key = None
    if {*map(type, arrays)} == {ndarray} and (out is None or type(out) is ndarray):
        each = list(map(_geometry, arrays))
        key = (
            operation,
            dumps(request.args, MARSHAL_VERSION),
            request.dtype,
            coefs and coefs.scaling,
            out is None or (out.shape, out.strides, out.dtype),
            # Inputs are usually alike, and then one of them is much quicker to hash.
            (each[0], len(each)) if each.count(each[0]) == len(each) else tuple(each),
        )
        if job := _jobs.get(key):
            result = run_on_ndarrays(job, (*arrays, *job.constants(coefs, None)), out)
            if result is not None:
                return result
    if any_lazy(arrays):
        return _call_lazily(request, arrays, out)
    inputs = [kind_of(x).describe(x) for x in arrays]
    return _call_in_full(request, arrays[0], inputs, tuple([x.form for x in inputs]), out, key)


def listed(arrays: Any) -> list[Any]:
    try:
        iterator = iter(arrays)
    except TypeError:
        raise TypeError(f"expected a list of arrays, not {type(arrays).__name__}") from None
    if not (entries := list(iterator)):
        raise ValueError("the list of arrays is empty: pass at least one")
    return entries


def _call_lazily(request: Request, arrays: Sequence[Any], out: Any) -> Any:
    with loading():
        from jittensor._dask.graph import lazy_call
    return lazy_call(request, arrays, out)


def _call_in_full(
    request: tuple[Operation, tuple[Any, ...], DType | None, Coefficients | None, Any],
    like: Any,
    inputs: Sequence[Operand],
    forms: tuple[Form, ...],
    out: Any,
    short_key: tuple[Hashable, ...] | None,
) -> Any:
    """`request` has the fields of a `Request`, which is too slow to make for every call."""
    target = None if out is None else describe_out(out)
    operation, args, dtype, coefs, table = request
    rest = (operation, dtype, coefs and coefs.scaling, forms, target and target.form)
    try:
        spelled = dumps(args, MARSHAL_VERSION)
        job = _jobs.get((spelled, rest))
    except ValueError:
        spelled, job = b"", None
    if job is None:
        args = _plain(args)
        plain_spelling = dumps(args, MARSHAL_VERSION)
        if plain_spelling != spelled:
            short_key = None
            job = _jobs.get((plain_spelling, rest))
        if job is None:
            job = Job(Request(operation, args, dtype, coefs), forms, target and target.form)
            _cache.add((plain_spelling, rest), job)
    if short_key and short_key not in _jobs:
        _cache.add(short_key, job)
    constants = job.constants(coefs, table) if job.has_constants else ()
    return run(job, inputs, constants, like, out, target)


def _plain(args: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(plain, args))
