"""Says in words what the native scheduler made of some moves."""

import collections
from collections.abc import Iterator

from jittensor_kernels.cpu.catalogue import module_of
from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.records import Family, Job, Phase
from jittensor_kernels.cpu.runtime import threads_for


def explain_phases(phase: Phase) -> str:
    paragraphs = []
    while phase.address:
        counts = collections.Counter(_explain_tasks(phase))
        lines = [("" if n == 1 else f"{n} times: ") + words for words, n in counts.items()]
        threads = threads_for(phase.threads)
        lines.append(f"on {threads} thread{'s' * (threads > 1)} of the CPU")
        paragraphs.append("\n".join(lines))
        phase = phase.next
    return "\nthen\n".join(paragraphs)


def _explain_tasks(phase: Phase) -> Iterator[str]:
    for number in range(phase.task_count):
        task = phase.tasks[number]
        job, move = task.job, task.move
        words, children = _explain_job(job)
        steps = [f"  {what} by the {_explain_job(child)[0]}" for what, child in children.items()]
        for _ in range(task.move_count):
            nest = _explain_loops(move if job.family is Family.DIRECT else job.move)
            yield "\n".join([words, nest, *steps])
            move = move.next


def _explain_job(job: Job) -> tuple[str, dict[str, Job]]:
    words, children = module_of(job.family).explain(job.address)
    stores = ", streaming stores" if job.streams else ""
    return f"{job.family.name.lower()} kernel: {words}{stores}", children


def _explain_loops(move: NativeMove) -> str:
    loops = (move.loops[number] for number in range(move.depth))
    nest = ", ".join(f"{loop.extent} ({loop.src:+} -> {loop.dst:+})" for loop in loops)
    return f"  loops over {move.itemsize}-byte items, with strides in bytes: {nest or 'none'}"
