"""A folder for each way to carry out a move. Its `__init__.py` sketches the algorithm.

`job.py` is what Python knows of a family, without importing Numba: its job's record, and

    variants(host) -> the kernels that its scheduler can ask for, by variant number
    explain(address) -> words for a job, and the jobs that it runs, by what they do

`schedule.py` chooses the blocking for a simplified move, anew at every call:

    scheduler(work, move, traffic, found) -> Job

A family that suits only some moves also has a `find.py`, whose `finder(work, move)` returns a
`Proposal` or 0. The rules hand the best one back as `found`. `kernel.py` carries out the units
`start` to `stop` of a job:

    kernel(job, src, dst, indices, coefs, scratch, start, stop, upcoming)

`upcoming` is the `src` that the job will be given next, if that is known, to be prefetched.
"""
