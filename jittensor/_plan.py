"""Plans: a call that is checked once, without data, and run many times."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, overload

from numpy import ndarray
from numpy.typing import NDArray

from jittensor._annotations import AnyArray, Gives, NumpyArray, Out, Result
from jittensor._arrays.kind import Kind
from jittensor._arrays.kinds import kind_of, register
from jittensor._arrays.operand import Operand
from jittensor._call.call import Request, call, listed
from jittensor._call.inference import infer, settled
from jittensor._checks import MismatchError, brief
from jittensor._devices.cuda import Uploads, kept_uploads
from jittensor._devices.device import CPU
from jittensor._geometry.views import has_strides
from jittensor._interop.torch.dynamo_stubs import keep_methods_out_of_graph
from jittensor._ops import FUNCTIONS
from jittensor._ops.copy import COPY
from jittensor._ops.rearrange import is_array_list
from jittensor._spec import Spec
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.backends import backend_for
from jittensor_kernels.move import Move


class Plan:
    """A prepared call, made by `plan`. Any number of threads may run it at once.

    It can be copied, or pickled for another process that runs the same release.
    """

    def __init__(self, name: str, request: Request) -> None:
        """The request's input is a Spec, or a tuple of them and then any array that is kept."""
        operation, specs, args, out, _, scaling = request
        self._name, self._request = name, request
        inputs = specs if operation.takes_list else (specs,)
        self._kept = tuple([x for x in inputs if not isinstance(x, Spec)])
        self._specs = tuple([_planned(x).spec for x in inputs])
        self._output = self._inferred(None)
        # Whatever layouts the inputs have, they take those that were planned.
        tags = tuple(spec._operand.tag for spec in self._specs)
        own = (tags if operation.takes_list else tags[0]) if any(tags) else None
        self._operation = dataclasses.replace(operation, fixed_tag=(own,))
        self._on_ndarray = self._operation if own else operation
        self._args, self._out, self._scaling = args, out, scaling
        self._dtype = self._output.dtype
        self._uploads: Uploads | None = None if self._output.device == CPU.name else {}
        first = self._specs[0]
        is_any = first.device == CPU.name and first.strides is None and not operation.takes_list
        self._geometry = (first.shape, first.dtype) if is_any else None

    def _inferred(self, phases: list[list[Move]] | None) -> Spec:
        result = infer(self._request, [spec._operand for spec in self._specs], phases)
        return Spec._of(result, has_strides=True)

    @property
    def output(self) -> Spec:
        """The result's shape, dtype, device, strides and layout."""
        return self._output

    def explain(self) -> str:
        """Say in words which loops, kernels and threads a run uses."""
        phases: list[list[Move]] = []
        program = backend_for(self._inferred(phases).device).prepare(phases)
        inputs = f"{len(self._specs)} arrays, the first " if self._operation.takes_list else ""
        return (
            f"{self._name} of {inputs}{self._specs[0]._summary()}\n"
            f"gives {self.output._summary()}\n{program.explain()}"
        )

    @overload
    def __call__(self, x: object, out: Out) -> Out: ...
    @overload
    def __call__(self, x: Sequence[Gives[Result]] | Gives[Result], out: None = None) -> Result: ...
    @overload
    def __call__(self, x: Sequence[NumpyArray] | NumpyArray, out: None = None) -> NDArray[Any]: ...
    @overload
    def __call__(self, x: Sequence[AnyArray] | AnyArray, out: None = None) -> Any: ...
    def __call__(self, x: Any, out: Any = None) -> Any:
        """Run on `x`, which must match what was planned, and return `out` or a new array."""
        if out is None:
            out = self._out
        if type(x) is ndarray and (x.shape, x.dtype) == self._geometry:
            operation = self._on_ndarray
        else:
            operation = self._operation
            if operation.takes_list:
                x = (x, *self._kept) if self._kept else listed(x)
            self._check(x if operation.takes_list else (x,))
            if operation.updates:
                if out is not None:
                    raise TypeError(f"{self._name} writes to its target, so it takes no out=")
                out = x[0] if kind_of(x[0]).is_mutable else None
        if self._uploads is None:
            return call(operation, x, self._args, out, self._dtype, self._scaling)
        before = kept_uploads.set(self._uploads)
        try:
            return call(operation, x, self._args, out, self._dtype, self._scaling)
        finally:
            kept_uploads.reset(before)

    def _check(self, arrays: Sequence[Any]) -> None:
        if len(arrays) != len(self._specs):
            raise ValueError(f"this plan takes {len(self._specs)} arrays, not {len(arrays)}")
        for x, spec in zip(arrays, self._specs, strict=True):
            kind = kind_of(x)
            _check_match(kind.outline(x), spec)
            if spec.layout is not None and not kind.takes_layouts:
                raise ValueError(
                    "a Dask array has no layout: plan without one, "
                    "and name axes by number or source="
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self._name, self._request)

    def __repr__(self) -> str:
        return f"<Plan of {self._name}, giving {self.output._summary()}>"


keep_methods_out_of_graph(Plan)


@dataclasses.dataclass
class _Planned:
    """An input that is described and not yet there. As on a Dask array, a call on it is put off."""

    spec: Spec


class _PlannedKind(Kind):
    is_mutable = False

    def read(self, x: _Planned) -> None:
        return None

    def outline(self, x: _Planned) -> Operand:
        return x.spec._operand

    def defer(self, request: Request) -> Request:
        is_list = request.operation.takes_list
        specs = tuple(map(_spec_or_copy, request.x)) if is_list else request.x.spec
        return request._replace(x=specs, args=settled(request.args))


def _spec_or_copy(x: Any) -> Any:
    if isinstance(x, _Planned):
        return x.spec
    return x if isinstance(x, Spec) else call(COPY, x, None, None, None, None)


register(_Planned, _PlannedKind())


def plan(function: Callable[..., Any], x: Any, /, *args: Any, **kwargs: Any) -> Plan:
    """Prepare a call of any of jittensor's functions without running it.

    Parameters
    ----------
    function : callable
        Such as `permute` or `normalize`.
    x : Spec or array, or a list of them where the function takes one
        A `Spec` of the input, or an array like it. Only its shape, dtype, device and layout are
        used.
    *args, **kwargs
        The function's other arguments. The plan keeps its own copy of any arrays among them. An
        ``out`` given here is filled by every run that is not given its own. If the source of
        `index_copy` is a Spec, each run takes ``[target, source]``.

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
    if name not in FUNCTIONS or getattr(function, "__module__", "") != "jittensor":
        raise TypeError(f"cannot plan {brief(function)}: pass one of {', '.join(FUNCTIONS)}")
    if name == "dynamic_quantize":
        raise TypeError("a plan has one result, and dynamic_quantize has three: call it directly")
    takes_list = "arrays" in inspect.signature(function).parameters
    if takes_list or (name in ("rearrange", "repeat") and is_array_list(x)):
        return Plan(name, function([_planned(each) for each in listed(x)], *args, **kwargs))
    return Plan(name, function(_planned(x), *args, **kwargs))


def _planned(x: Any) -> _Planned:
    """An array lends its strides to the explanation, but does not insist on them."""
    return _Planned(
        x if isinstance(x, Spec) else Spec._of(kind_of(x).outline(x), has_strides=False)
    )


def _check_match(x: Operand, spec: Spec) -> None:
    def refusal(what: str, planned: object, given: object) -> str:
        return f"this plan is for {what} {planned}, but the input has {given}: make another plan"

    view, tag, device, _ = x
    planned, planned_tag, planned_device, _ = spec._operand
    if device is not planned_device:
        raise DeviceError(refusal("device", planned_device.name, device.name))
    if view.shape != planned.shape:
        raise ValueError(refusal("shape", planned.shape, view.shape))
    if view.dtype != planned.dtype:
        raise MismatchError(refusal("dtype", planned.dtype, view.dtype))
    if spec._has_strides and not has_strides(view, planned.strides):
        raise ValueError(refusal("strides", planned.strides, view.strides))
    if tag and planned_tag and tag != planned_tag:
        raise ValueError(refusal("layout", planned_tag, tag))
