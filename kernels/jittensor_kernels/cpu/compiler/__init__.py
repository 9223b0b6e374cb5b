"""Compiles the kernels to object files, stores those, and loads them into the process."""
