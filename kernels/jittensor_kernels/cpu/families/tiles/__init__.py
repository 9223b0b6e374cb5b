"""Tiles: the two sides are dense along different loops, so blocks are transposed in registers.

A row is dense in the source and a column in the destination; either may span several loops, so
their offsets come from small tables. A unit is a strip of rows across a band of columns.
`find.py` chooses the rows, the columns and the tile, and `ladder.py` transposes one tile.

To write whole cache lines into an unaligned destination, the rows are rotated until tiles start on
a line. The first tile then holds the end and the start of each column: the seam. Where one column
follows another in memory, their shared line is spliced from the two. Columns that start at
different places in a line are shifted instead (`shifted.py`).

Rows a power of two apart can evict each other from L1 before a tile has read all of each line.
A unit then copies them to scratch first.

Items have 1 to 8 or 16 bytes, and the matrix must be at least one tile high and wide.
"""
