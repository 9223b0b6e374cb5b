"""Irregular reshape: two strided sides whose loops share only a row-major position.

A transposed (4, 6) array reshaped into a strided (3, 8) one is such a move, since no single nest
describes both sides. Each side lists the addresses of 1,024 items, which are copied one by one.

It is the slowest family, and is used only where the two shapes have no common factors to split by.
"""
