"""Runs a copy between two stores block by block, with reading, copying and writing overlapped."""

import contextvars
import ctypes
import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

from jittensor._stored.limit import get_memory_limit
from jittensor._stored.planner import Pass, plan
from jittensor._stored.progress import advance, expect
from jittensor._stored.stores import Box, Buffer, Part, Store, Threads, copy_items
from jittensor._stored.temporary import Cells, temporary_file

Job = Callable[[], None]


def stream(source: Store, target: Store, table: Any = None, reads_first: bool = False) -> None:
    """Copy and convert. `table` is a scaling whose coefficient index has the stores' shape."""
    nbytes = Store.block_bytes(target, target.shape)
    if not nbytes:
        return
    passes = plan(source, target, get_memory_limit(), reads_first)
    expect(nbytes, len(passes))
    if len(passes) == 1:
        _Pipeline(source, target, table).run(passes[0])
        return
    first, second = passes
    with temporary_file(nbytes) as file:
        cells = Cells(file, target, first, second)
        _Pipeline(source, cells, table).run(first)
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)  # glibc would keep what the source's library has freed.
        _Pipeline(cells, target, None).run(second)


class _Pipeline:
    """Blocks wait between the three stages under their numbers. Each side has two buffers."""

    def __init__(self, source: Store, target: Store, table: Any) -> None:
        self._source, self._target, self._table = source, target, table
        self._read: dict[int, tuple[Box, list[Part]]] = {}
        self._filled: dict[int, list[Part]] = {}
        self._buffers = [(Buffer(), Buffer()), (Buffer(), Buffer())]

    def run(self, planned: Pass) -> None:
        if not planned.overlaps or planned.count == 1:
            for box in planned.boxes():
                self._fetch(0, box)
                self._copy(0)
                self._store(0)
            return
        boxes, source, target = planned.boxes(), self._source, self._target
        # The caller does the copy, unless a library needs that thread for its I/O.
        copying = (
            Threads.ANY if Threads.CALLER in (source.threads, target.threads) else Threads.CALLER
        )
        for step in range(planned.count + 2):
            jobs: list[tuple[Threads, Job]] = []
            if step - 2 in self._filled:
                jobs.append((target.threads, functools.partial(self._store, step - 2)))
            if step - 1 in self._read:
                jobs.append((copying, functools.partial(self._copy, step - 1)))
            if step < planned.count:
                jobs.append((source.threads, functools.partial(self._fetch, step, next(boxes))))
            _side_by_side(jobs)

    def _fetch(self, number: int, box: Box) -> None:
        self._read[number] = box, self._source.read(box, self._buffers[number % 2][0])

    def _copy(self, number: int) -> None:
        box, parts = self._read.pop(number)
        places = self._filled[number] = self._target.reserve(box, self._buffers[number % 2][1])
        # Only one side at a time has several parts, so the smaller box is what the two share.
        for read_box, items in parts:
            for written_box, place in places:
                shared = read_box if len(parts) > 1 else written_box
                table = self._table
                if table and table[1] is not None:
                    table = table[0], table[1][(*shared, ...)], table[2]
                copy_items(
                    items[_within(shared, read_box)], place[_within(shared, written_box)], table
                )

    def _store(self, number: int) -> None:
        parts = self._filled.pop(number)
        self._target.write(parts)
        advance(sum(items.nbytes for _, items in parts))


def _within(inner: Box, outer: Box) -> tuple[Any, ...]:
    pairs = zip(inner, outer, strict=True)
    return (*[slice(a.start - b.start, a.stop - b.start) for a, b in pairs], ...)


def _side_by_side(jobs: list[tuple[Threads, Job]]) -> None:
    """Run jobs at once, and raise the first error when all have ended.

    A pool of `concurrent.futures` would refuse work once the main thread has returned.
    """
    errors: list[BaseException] = []
    own = [job for where, job in jobs if where is Threads.CALLER]
    ends = []

    def guarded(job: Job, end: threading.Event) -> None:
        try:
            job()
        except BaseException as error:
            errors.append(error)
        end.set()

    try:
        for job in [job for where, job in jobs if where is Threads.ANY]:
            try:
                context, end = contextvars.copy_context(), threading.Event()
                threading.Thread(target=context.run, args=(guarded, job, end)).start()
                ends.append(end)
            except RuntimeError:  # There is no room for a thread, or Python is shutting down.
                own.append(job)
        for job in own:
            job()
    finally:
        # After Ctrl-C too, no thread may go on with files that are about to be closed.
        while ends:
            try:
                ends[-1].wait()
                ends.pop()
            except BaseException as error:
                errors.append(error)
    if errors:
        try:
            raise errors[0]
        finally:
            errors.clear()  # Their tracebacks hold this frame, and so the buffers.
