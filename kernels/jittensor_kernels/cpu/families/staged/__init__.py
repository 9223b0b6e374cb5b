"""Staged: another family copies a box to scratch, and leaves convert it or stream it out.

    source --fill--> scratch --leaf--> ... --leaf--> destination, or scratch --drain--> destination

A leaf is one vectorized step of a conversion, so conversions add to the number of kernels and do
not multiply it. The next box of the source is prefetched meanwhile, a few lines with each burst,
which keeps reads and writes in flight. A dense side needs no fill or drain.

Each item has whole bytes of its own. Packed values go to the quantized family.
"""
