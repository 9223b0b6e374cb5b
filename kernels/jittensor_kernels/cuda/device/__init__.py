"""The code that runs on the GPU, compiled by numba-cuda or interpreted by its simulator.

The two agree because every integer here is a signed 64-bit one, and all that they would do
differently is in `primitives`. A word of up to 16 bytes travels as two integers, low and high.
"""
