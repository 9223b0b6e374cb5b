"""The CPU back end: schedules each move, and runs each stage as one native call."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jittensor_kernels.address import address_of
from jittensor_kernels.backend import Stages
from jittensor_kernels.cpu import paging
from jittensor_kernels.cpu.host import LINE
from jittensor_kernels.cpu.pool import entry_point, own_scratch, pool
from jittensor_kernels.cpu.records import Call, Task
from jittensor_kernels.cpu.schedule import rules
from jittensor_kernels.cpu.schedule.job import Job, Traffic, operands
from jittensor_kernels.cpu.threads import allowed_threads
from jittensor_kernels.move import Move
from jittensor_kernels.simplify import simplify

CHUNKS_PER_CALL = 4096
"""Python sees Ctrl-C only between native calls, so a huge stage takes several."""


class HostMemory(NamedTuple):
    address: int
    owner: NDArray[Any]


class Stage:
    """Jobs that run together, as a table of tasks."""

    def __init__(self, works: Sequence[rules.Work]) -> None:
        self.jobs = [work.job for work in works]
        total = sum(work.nbytes for work in works)
        tasks, chunks = [], 0
        for move, job, nbytes in works:
            units = rules.chunk_units(job.units, nbytes, total)
            tasks.append(Task(job.address, chunks, units, *operands(move)))
            chunks += -(-job.units // units)
        self.threads = min(rules.useful_threads(total), chunks)
        self._table = np.array(tasks, np.int64)
        self.chunks = chunks
        self.tasks = address_of(self._table), len(tasks)

    def explain(self) -> str:
        threads = min(self.threads, allowed_threads())
        counts: dict[Job, int] = {}
        for job in self.jobs:
            counts[job] = counts.get(job, 0) + 1
        lines = [("" if n == 1 else f"{n} times: ") + job.explain() for job, n in counts.items()]
        return "\n".join([*lines, f"on {threads} thread{'s' * (threads > 1)} of the CPU"])


class CpuProgram:
    def __init__(self, stages: Stages, traffic: Traffic | None = None) -> None:
        self._stages = [Stage(works) for works in rules.schedule_stages(stages, traffic)]
        self._packer: Callable[..., bytes] | None = None
        self._lone_call: tuple[int, ...] | None = None

    def run(self, addresses: Sequence[int], owners: object = None, stream: int = 0) -> None:
        if self._lone_call and self._packer:
            self._enter(self._packer(*self._lone_call, *addresses))
            return
        if not self._stages:
            return
        pack = self._packer or self._link(len(addresses))
        scratch = own_scratch() if self._needs_scratch else 0
        for stage in self._stages:
            threads = min(stage.threads, allowed_threads())
            board = pool.board(threads) if threads > 1 else 0
            first = 0
            while first < stage.chunks:
                stop = min(first + CHUNKS_PER_CALL, stage.chunks)
                self._enter(pack(*stage.tasks, first, stop, threads, board, scratch, *addresses))
                first = stop

    def explain(self) -> str:
        return "\nthen\n".join(stage.explain() for stage in self._stages) or "no kernel runs"

    def _link(self, buffers: int) -> Callable[..., bytes]:
        """Load every kernel before the first runs, so that a failure leaves nothing written."""
        jobs = {job for stage in self._stages for job in stage.jobs}
        for job in jobs:
            job.link()
        self._enter = entry_point()
        self._needs_scratch = any(job.needs_scratch for job in jobs)
        self._packer = struct.Struct(f"{len(Call._fields) + buffers}q").pack
        stage, *later = self._stages
        if (
            not later
            and stage.threads == 1
            and stage.chunks <= CHUNKS_PER_CALL
            and not self._needs_scratch
        ):
            self._lone_call = (*stage.tasks, 0, stage.chunks, 1, 0, 0)
        return self._packer


class PagedProgram:
    """Moves of which some may be larger than memory. Those run box by box."""

    def __init__(self, stages: Stages) -> None:
        self._moves = [simplify(move) for moves in stages for move in moves]

    def run(self, addresses: Sequence[int], owners: object = None, stream: int = 0) -> None:
        def run_one(move: Move) -> None:
            CpuProgram([[move]]).run(addresses)

        for move in self._moves:
            if paging.is_huge_transposition(move):
                paging.run_in_boxes(move, addresses, run_one)
            else:
                run_one(move)

    def explain(self) -> str:
        whole = "\n".join(CpuProgram([[move]]).explain() for move in self._moves)
        return f"{whole}\nin boxes of {paging.BOX_BYTES >> 20} MiB, which suits mapped files"


class CpuBackend:
    def prepare(self, stages: Stages) -> CpuProgram | PagedProgram:
        if any(paging.is_huge_transposition(move) for moves in stages for move in moves):
            return PagedProgram(stages)
        return CpuProgram(stages)

    def allocate(self, nbytes: int, stream: int = 0) -> HostMemory:
        owner = np.empty(nbytes + LINE, np.uint8)
        return HostMemory(-(-address_of(owner) // LINE) * LINE, owner)

    def upload(self, host: NDArray[Any], stream: int = 0) -> HostMemory:
        return HostMemory(address_of(host), host)
