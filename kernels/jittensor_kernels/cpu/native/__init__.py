"""The CPU kernels, in Numba. Imported only when a variant is missing from the disk cache.

Each family's module has a `build(host, *variant)` that returns a function of integers:

    kernel(job, src, dst, indices, coefs, scratch, start, stop)

It carries out units `start` to `stop` of the job, whose record is described in `cpu.records`.
"""
