"""Decides which of the compiler's processes takes which kernel."""

import dataclasses
import threading
from collections.abc import Callable

from jittensor_kernels.cpu.compiler.child import Compilation, Order
from jittensor_kernels.cpu.kernel import MachineCode

FEW_PROCESSES = 4
KERNELS_A_PROCESS = 16
"""Past the first few, a process must have this many kernels to be worth its start and memory."""

GUESSING_PROCESSES = 2


@dataclasses.dataclass(eq=False)
class Compiler:
    """A process, and the modules that Numba has translated in it, which it need not do again."""

    number: int
    known: set[str] = dataclasses.field(default_factory=set)


class Backlog:
    """The kernels that the program waits for, and those that it will probably want.

    The latter are started only while it waits, so they take a core that it is not using.
    """

    def __init__(self, deliver: Callable[[Compilation, MachineCode], None]) -> None:
        self._deliver = deliver
        self._changed = threading.Condition()
        self._wanted: dict[Compilation, None] = {}
        self._likely: list[Compilation] = []
        self._started: set[Compilation] = set()
        self._done: dict[Compilation, MachineCode] = {}
        self._held: set[Compilation] = set()
        self._idle: set[Compiler] = set()
        self._processes = 1

    def add(self, order: Order) -> int:
        """Take an order on, and return how many processes should work."""
        count = len(order.wanted)
        useful = max(min(count, FEW_PROCESSES), count // KERNELS_A_PROCESS)
        with self._changed:
            for compilation in self._held - {*order.wanted}:
                self._deliver(compilation, self._done[compilation])
            self._held.clear()
            for compilation in order.wanted:
                if compilation in self._done:
                    self._deliver(compilation, self._done[compilation])
                else:
                    self._wanted[compilation] = None
            self._likely = order.likely
            self._processes = min(order.processes, max(useful, GUESSING_PROCESSES))
            self._changed.notify_all()
            return self._processes

    def take(self, compiler: Compiler, patience: float | None = None) -> Compilation | None:
        """Wait for a process's next kernel. Give up after `patience` seconds with none wanted."""
        with self._changed:
            self._idle.add(compiler)
            while not (compilation := self._next_for(compiler)):
                if not self._changed.wait(patience) and not self._wanted:
                    return None
            self._idle.remove(compiler)
            self._started.add(compilation)
            compiler.known.add(compilation.kernel.module)
            self._changed.notify_all()
            return compilation

    def finish(self, compilation: Compilation, code: MachineCode) -> None:
        with self._changed:
            self._done[compilation] = code
            if self._wanted:
                self._wanted.pop(compilation, None)
                self._deliver(compilation, code)
            else:  # Nobody is reading, and a write to a full pipe would wait.
                self._held.add(compilation)

    def give_back(self, compilation: Compilation) -> None:
        with self._changed:
            self._started.remove(compilation)
            self._changed.notify_all()

    def _next_for(self, compiler: Compiler) -> Compilation | None:
        limit = self._processes
        if unstarted := [
            compilation for compilation in self._wanted if compilation not in self._started
        ]:
            touched = {compilation.kernel.module for compilation in self._started}

            def merit(compilation: Compilation) -> tuple[bool, bool]:
                return (
                    compilation.kernel.module in compiler.known,
                    compilation.kernel.module not in touched,
                )

            compilation = max(unstarted, key=merit)
        elif self._wanted and (guesses := [r for r in self._likely if r not in self._started]):
            compilation, limit = guesses[0], min(limit, GUESSING_PROCESSES)
        else:
            return None
        free = [each for each in self._idle if each.number < limit]
        module = compilation.kernel.module
        best = max(free, key=lambda each: (module in each.known, -each.number), default=None)
        return compilation if best is compiler else None
