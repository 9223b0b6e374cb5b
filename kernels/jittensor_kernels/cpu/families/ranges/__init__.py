"""Ranges: each block of values gets a scale from its range, and is quantized while it is in cache.

A box holds whole blocks. Unless each already lies in one run, they are first copied to scratch so
that it does. A leaf finds their ranges and applies the `ScaleRule`, and the pairs are copied to the
move's table. A job of the quantized family then converts the same box, and prefetches the next.

Blocks are limited to `RANGE_VALUES`. The front end finds a longer range from those of its parts.
"""
