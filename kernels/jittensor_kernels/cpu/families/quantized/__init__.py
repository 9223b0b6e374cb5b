"""Quantized: values that share a byte, or a scale and a zero point, are converted a box at a time.

The steps are those of the staged family, with the same leaves. But a run is cut only between bytes
and between groups, and a group of `2**shift` neighbours reads one (scale, zero point) pair. Where
the caller's table has the pairs in another order, they are first laid out in scratch.

It takes no indices. A group whose size is no power of two gets a pair for each smaller part.
"""
