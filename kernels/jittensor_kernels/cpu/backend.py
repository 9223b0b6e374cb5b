"""The CPU back end for moves made in Python. It hands them to the native engine."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.backend import Phases
from jittensor_kernels.cpu import runtime
from jittensor_kernels.cpu.explain import explain_phases
from jittensor_kernels.cpu.host import LINE, Host
from jittensor_kernels.cpu.marshal import Marshalled
from jittensor_kernels.cpu.records import Caller, Phase, Purpose, State, Traffic

_StateBytes = ctypes.c_char * State.nbytes


class HostMemory(NamedTuple):
    address: int
    owner: NDArray[Any]


class CpuProgram:
    """Moves that are scheduled anew at each run. With `traffic`, their size does not decide it."""

    def __init__(self, phases: Phases, traffic: Traffic | None = None) -> None:
        self._moves, self._traffic = Marshalled(phases), traffic

    def run(self, addresses: Sequence[int], owners: object = None, stream: int = 0) -> None:
        self._execute(addresses, Purpose.RUN)

    def load(self, addresses: Sequence[int]) -> None:
        """Load every kernel that a run would need, and touch no buffer."""
        self._execute(addresses, Purpose.LOAD)

    def explain(self, processor: Host | None = None) -> str:
        """Say what would run on this processor, or on another."""
        return self.inspect(explain_phases, processor) or "no kernel runs"

    def inspect(self, look: Callable[[Phase], Any], processor: Host | None = None) -> Any:
        """Schedule without buffers, and return what `look` makes of the first phase, if any."""
        seen = []

        def report(phase: int) -> int:
            seen.append(look(Phase(phase)))
            return 0

        apart = [(number + 1) << 40 for number in range(self._moves.buffer_count)]
        self._execute(apart, Purpose.EXPLAIN, id(report), processor)
        return seen[0] if seen else None

    def _execute(
        self,
        addresses: Sequence[int],
        purpose: Purpose,
        report: int = 0,
        processor: Host | None = None,
    ) -> None:
        if not self._moves.buffer_count:
            return
        words = self._moves.bound_to(addresses)
        own, state = _own_state(purpose)
        state.report = report
        if self._traffic:
            state.forced_traffic = self._traffic
        if processor:
            runtime.describe_processor(state, processor)
        runtime.execute()(ctypes.addressof(own), address_of(words), 0, Caller.PYTHON)


def _own_state(purpose: Purpose) -> tuple[Any, State]:
    """Return a copy of the process's state for one call: its memory, and the record in that."""
    own = _StateBytes.from_buffer_copy(_StateBytes.from_address(runtime.state.address))
    state = State(ctypes.addressof(own))
    state.purpose = purpose
    return own, state


class CpuBackend:
    def prepare(self, phases: Phases) -> CpuProgram:
        return CpuProgram(phases)

    def load(self, first: int) -> None:
        """Load the kernels and start the threads for the entry's moves, and touch no buffer."""
        own, _ = _own_state(Purpose.LOAD)
        runtime.execute()(ctypes.addressof(own), first, 0, Caller.PYTHON)

    def allocate(self, nbytes: int, stream: int = 0) -> HostMemory:
        owner = np.empty(nbytes + LINE, np.uint8)
        return HostMemory(-(-address_of(owner) // LINE) * LINE, owner)

    def upload(self, host: NDArray[Any], stream: int = 0) -> HostMemory:
        return HostMemory(address_of(host), host)
