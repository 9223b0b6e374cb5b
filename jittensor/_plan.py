"""Plans: a call that is prepared once and run many times."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy import ndarray

from jittensor import _functions
from jittensor._arrays.kinds import kind_of
from jittensor._calls.cache import JobCache
from jittensor._calls.call import Deferred, listed
from jittensor._calls.job import Job, Request
from jittensor._calls.run import describe_out, run, run_on_ndarrays
from jittensor._calls.spec import Spec
from jittensor._checks import MismatchError, brief
from jittensor._dask import any_lazy
from jittensor._functions.layouts import is_array_list
from jittensor._geometry.form import Form
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.forks import loading


class Plan:
    """A prepared call, made by `plan`. Any number of threads may run it at once.

    It can be copied, or pickled for another process that runs the same release.
    """

    def __init__(
        self, name: str, request: Request, specs: list[Spec], many: bool, out: Any
    ) -> None:
        self._name, self._specs, self._many, self._out = name, specs, many, out
        out_form = None if out is None else describe_out(out).form
        self._first = Job(request, [spec._form for spec in specs], out_form)
        self._constants = tuple(self._first.constants(request.coefs, request.table))
        self._request = request._replace(dtype=self._first.result.dtype, table=None)
        self._cache = JobCache(256 + 8 * self._first.size)

    @property
    def output(self) -> Spec:
        """The result's shape, dtype, device, strides and layout."""
        return Spec._of(self._first.result, has_strides=True)

    def explain(self) -> str:
        """Say in words which loops, kernels and threads a run uses."""
        inputs = f"{len(self._specs)} arrays, the first " if self._many else ""
        return (
            f"{self._name} of {inputs}{self._specs[0]._summary()}\n"
            f"gives {self.output._summary()}\n{self._first.program.explain()}"
        )

    def __call__(self, x: Any, out: Any = None) -> Any:
        """Run on `x`, which must match what was planned, and return `out` or a new array."""
        if out is None:
            out = self._out
        key = None
        if type(x) is ndarray and (out is None or type(out) is ndarray) and not self._many:
            key = (x.shape, x.strides, x.dtype, out is None or (out.shape, out.strides, out.dtype))
            if job := self._cache.jobs.get(key):
                result = run_on_ndarrays(job, (x, *self._constants), out)
                if result is not None:
                    return result
        arrays = listed(x) if self._many else (x,)
        if any_lazy(arrays):
            return self._lazily(arrays, out)
        inputs = [kind_of(array).describe(array) for array in arrays]
        target = None if out is None else describe_out(out)
        forms = tuple([operand.form for operand in inputs]), target and target.form
        job = self._cache.jobs.get(key or forms)
        if job is None:
            job = self._job(*forms)
            self._cache.add(key or forms, job)
        return run(job, inputs, self._constants, arrays[0], out, target)

    def _lazily(self, arrays: Sequence[Any], out: Any) -> Any:
        with loading():
            from jittensor._dask.graph import lazy_call
        if any(x.tag for x in self._matched(list(map(_form_of, arrays)))):
            raise ValueError(
                "a Dask array has no layout: plan without one, and name axes by number or source="
            )
        return lazy_call(self._whole_request(), arrays, out)

    def _matched(self, forms: Sequence[Form]) -> list[Form]:
        if len(forms) != len(self._specs):
            raise ValueError(f"this plan takes {len(self._specs)} arrays, not {len(forms)}")
        return list(map(_matched, forms, self._specs))

    def _job(self, forms: Sequence[Form], out: Form | None) -> Job:
        inputs = self._matched(forms)
        if self._first.is_for(inputs, out):
            return self._first
        return Job(self._request, inputs, out)

    def __reduce__(self) -> tuple[Any, ...]:
        # A job holds raw addresses, so a copy has to plan afresh.
        return Plan, (self._name, self._whole_request(), self._specs, self._many, self._out)

    def _whole_request(self) -> Request:
        return self._request._replace(table=self._constants[0] if self._constants else None)

    def __repr__(self) -> str:
        return f"<Plan of {self._name}, giving {self.output._summary()}>"


def plan(function: Callable[..., Any], x: Any, /, *args: Any, **kwargs: Any) -> Plan:
    """Prepare a call of any of jittensor's functions without running it.

    Parameters
    ----------
    function : callable
        Such as `permute` or `normalize`.
    x : Spec or array, or a list of them where the function takes one
        An array stands for its shape, dtype, device and layout, and is neither read nor kept.
    *args, **kwargs
        The function's other arguments. The plan keeps its own copy of any arrays among them. An
        ``out`` given here is filled by each run that names no other.

    Returns
    -------
    Plan
        ``plan(x, out=None)`` runs it, ``plan.output`` is the result's Spec, and ``plan.explain()``
        describes the loops, kernel and thread count.

    Examples
    --------
    >>> to_planes = jt.plan(jt.permute, jt.Spec((2, 4, 3), "uint8"), (2, 0, 1))
    >>> to_planes.output.shape
    (3, 2, 4)
    >>> to_planes(np.zeros((2, 4, 3), np.uint8)).shape
    (3, 2, 4)
    """
    name = getattr(function, "__name__", "")
    if name not in _functions.__all__ or function is not getattr(_functions, name):
        raise TypeError(
            f"cannot plan {brief(function)}: pass one of {', '.join(_functions.__all__)}"
        )
    many = name in ("concat", "stack") or (name == "rearrange" and is_array_list(x))
    specs = [_spec_of(array) for array in (listed(x) if many else [x])]
    request, out = function(Deferred(many), *args, **kwargs)
    return Plan(name, request, specs, many, out)


def _spec_of(x: Any) -> Spec:
    """An array lends its strides to the first job, but does not insist on them."""
    return x if isinstance(x, Spec) else Spec._of(_form_of(x), has_strides=False)


def _form_of(x: Any) -> Form:
    if any_lazy([x]):
        with loading():
            from jittensor._dask.graph import checked_form
        return checked_form(x)
    return kind_of(x).describe(x).form


def _matched(form: Form, spec: Spec) -> Form:
    """Check an input against its Spec, whose layout it then takes."""

    def refusal(what: str, planned: object, given: object) -> str:
        return f"this plan is for {what} {planned}, but the input has {given}: make another plan"

    if form.device != spec.device:
        raise DeviceError(refusal("device", spec.device, form.device))
    if form.shape != spec.shape:
        raise ValueError(refusal("shape", spec.shape, form.shape))
    if form.dtype != spec.dtype:
        raise MismatchError(refusal("dtype", spec.dtype, form.dtype))
    if spec.strides is not None and not form.view.has_strides(spec.strides):
        raise ValueError(refusal("strides", spec.strides, form.strides))
    if form.tag and spec._form.tag and form.tag != spec._form.tag:
        raise ValueError(refusal("layout", spec._form.tag, form.tag))
    return form.tagged(spec._form.tag)
