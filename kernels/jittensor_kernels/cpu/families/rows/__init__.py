"""Rows: runs of a cache line or more that are dense on both sides.

The move is cut into boxes of about 16 KiB, and one table lists the runs of a box. Each run is
copied a line at a time while the next box is prefetched. A streamed run is written as whole lines.
Where the next run continues it in the destination, the line that they share is spliced from both,
so only the ends of a stretch pass through the cache.

It converts nothing. Runs of a few lines that stay in cache are quicker in the general family.
"""
