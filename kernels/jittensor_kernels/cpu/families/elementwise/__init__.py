"""Elementwise: a user's compiled loop runs over several arrays that lie in different orders.

    a    ------------------------------>  loop  --> out
    b.T  --fill (tiles)--> scratch  --->        --> scratch --drain (staged)--> a float16 out

The shape is cut into boxes that have long runs in every array. An array that is dense along the
box's runs is used in place. Any other is copied to or from scratch by another family, which also
converts it. So the loop sees only dense items, and LLVM can vectorize it. The next box of every
array is prefetched meanwhile.

Other families let the last box of a loop step back and repeat some items. That would be wrong for
an `out` that is also an input, so here the leftover ends are regions with jobs of their own.
"""
