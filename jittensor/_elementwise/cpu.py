"""Runs a user's function on arrays in host memory."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jittensor._arrays.kind import Allocator
from jittensor._call.overlap import overwrites
from jittensor._call.refusals import run
from jittensor._call.signals import uninterrupted
from jittensor._dtypes import DType
from jittensor._elementwise.shapes import Outs, result_shape
from jittensor._elementwise.values import Value, conversion_code, stored_dtype, value_dtype
from jittensor._geometry.views import View
from jittensor._ops.copy import copy
from jittensor_kernels import entry
from jittensor_kernels.address import address_of
from jittensor_kernels.cpu.families.elementwise.job import VALUE_BYTES
from jittensor_kernels.entry.loops import CompiledLoop, Port

if TYPE_CHECKING:
    from jittensor._elementwise.compiler import Function


class Kernel:
    """A function's loop for the dtypes of some inputs and outputs."""

    def __init__(
        self, function: "Function", inputs: Sequence[View], outputs: Sequence[DType]
    ) -> None:
        from jittensor._elementwise.compiler import Loop

        count, self.function = len(outputs), function
        own = [*outputs, *[x.dtype for x in inputs]]
        seen = [*map(stored_dtype, function.result_dtypes, outputs), *map(value_dtype, own[count:])]
        codes = list(map(conversion_code, seen[:count] + own[count:], own[:count] + seen[count:]))
        self._values = list(map(Value, seen[:count]))
        for x, dtype, code in zip(inputs, seen[count:], codes[count:], strict=True):
            self._values.append(Value(dtype, is_scalar=not x.ndim and not code))
        self._loop = Loop(function, self._values[:count], self._values[count:])
        self._dtypes = own
        self._in_own_pass = [number for number, code in enumerate(codes) if code is None]
        """The operands that `copy` has to convert, such as swapped complex numbers."""

        self._record = np.zeros(CompiledLoop.nbytes + len(own) * Port.nbytes, np.uint8)
        record = CompiledLoop(address_of(self._record))
        self._address = record.address
        record.function, record.may_raise = self._loop.address, self.function.may_raise
        for number, (value, code) in enumerate(zip(self._values, codes, strict=True)):
            port = Port(record[1].address)[number]
            port.dtype, port.conversion = (
                id(value.dtype if code is None else own[number]),
                code or 0,
            )
            port.value_bytes = 0 if value.is_scalar else value.dtype.itemsize

    def run(self, inputs: tuple[View, ...], outs: Outs, allocate: Allocator) -> tuple[View, ...]:
        results = None
        if not self._in_own_pass:
            results = entry.elementwise(self._address, inputs, outs, allocate, False)
        return results if type(results) is tuple else self._recover(results, inputs, outs, allocate)

    def _recover(
        self, failure: bytes | None, inputs: tuple[View, ...], outs: Outs, allocate: Allocator
    ) -> tuple[View, ...]:
        """Name the cause of a refusal, or set apart what overlaps and try again."""
        count = len(outs)
        if failure:
            self._raise(failure, count)
        shape = result_shape(inputs, outs)
        operands: list[Any] = [*outs, *inputs]
        is_in_place = any(out is not None and overwrites(out, inputs) for out in outs)
        for number in self._in_own_pass:
            x, dtype = operands[number], self._values[number].dtype
            operands[number] = np.empty(shape, dtype) if number < count else copy(x, dtype=dtype)
        self._separate(operands, count)
        with uninterrupted() if is_in_place else contextlib.nullcontext():
            arrays = tuple(operands[count:]), tuple(operands[:count])
            results = entry.elementwise(self._address, *arrays, allocate, True)
            if results is None:
                raise RuntimeError("an array changed its shape or dtype while a call was using it")
            if type(results) is bytes:
                self._raise(results, count)
            return tuple(
                x
                if x is out or (out is None and x.dtype == dtype)
                else _converted(x, dtype, out, allocate)
                for x, out, dtype in zip(results, outs, self._dtypes, strict=False)
            )

    def _separate(self, operands: list[Any], count: int) -> None:
        """Make each input count as read first."""
        for number, other in itertools.product(range(count), range(count, len(operands))):
            out, x = operands[number], operands[other]
            if out is not None and overwrites(out, (x,)):
                if self.function.may_raise:  # An exception must not leave an input half changed.
                    operands[number] = np.empty(out.shape, out.dtype)
                elif _geometry(x) != _geometry(out):
                    operands[other] = copy(x)

    def _raise(self, failure: bytes, count: int) -> None:
        """Compiled code keeps no exception. Called with the same values, the function raises it."""
        arguments = [
            np.frombuffer(failure, value.dtype, 1, number * VALUE_BYTES)[0]
            for number, value in enumerate(self._values[count:], count)
        ]
        self.function.call(*arguments)
        raise RuntimeError(f"the function raised an exception for {arguments}, but only once")


def _converted(x: View, dtype: DType, out: View | None, allocate: Allocator) -> View:
    return run(x, None, dtype, out, None, allocate, None, True)


def _geometry(x: View) -> tuple[Any, ...]:
    return address_of(x), x.shape, x.strides, x.itemsize
