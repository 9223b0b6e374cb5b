"""Narrow: a cell of a few grains repeats along a run, so wide loads and shuffles move many at once.

    split    r0 g0 b0 r1 g1 b1 ...  ->  r0 r1 ... | g0 g1 ... | b0 b1 ...
    merge    the same, backwards
    in cell  b0 g0 r0 b1 g1 r1 ...  ->  r0 g0 b0 r1 g1 b1 ...

Every n-th item, a reversal and a fill are the same thing with other steps. A grain is the 1, 2, 4
or 8 bytes that stay together. The shuffles of a few common cells are compiled (`shuffles.py`).
Other cells slide through one vector if they fit, with one plane on each side, and the rest get a
table of masks.

A cell has at most 16 grains on either side. SSE2 has only the compiled shuffles.
"""
