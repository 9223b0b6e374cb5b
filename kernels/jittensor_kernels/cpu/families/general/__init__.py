"""General: a blocked scalar nest, for short items at any strides.

The move is cut into boxes that fit in L1, and one table lists the runs of a box. The inner loop
copies, fills or gathers one item at a time. `lookup.py` has the gathers for each type of index.

It takes any move that only copies, so it serves where no vector family estimates less time.
"""
