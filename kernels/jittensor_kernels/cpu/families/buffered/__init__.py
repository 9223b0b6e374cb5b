"""Buffered: tiles fill one half of scratch, while the unit before leaves the other in long runs.

Rows that are a multiple of a page apart evict each other from the cache, and columns that far apart
stall the streaming stores. So this family reads only a few rows at a time, and writes one column.

A unit is a strip of rows across a band of columns. Strips meet where a cache line starts, so a unit
also transposes the rows before its own that share their first line.

It takes only streamed transpositions that the tiles family has found and cannot stream itself.
"""
