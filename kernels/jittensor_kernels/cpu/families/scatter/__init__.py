"""Scatter: indices pick where items go. Of equal indices the last wins, on any threads.

The kernel goes through the indices in order, lists the addresses of a few hundred items, and copies
those while it prefetches later ones. Whatever writes one place is in one unit: threads divide
either an axis that the indices do not pick, or the range of the indices' values.

Indices are clamped as they are read, in case a thread changes them after the check.
"""
