"""Tiles: the two sides are dense along different loops, so blocks are transposed in registers."""
