"""Compiles the kernels to object files, stores those, and loads them into the process.

    loader.py      links a kernel's object file, the first time that a call needs it
    store.py       finds the object files: in the package, in the cache, or by having them compiled
    processes.py   starts the processes that compile, one for each core
    child.py       is the program of such a process
    codegen.py     takes one kernel from Numba to an object file

An install brings its kernels, so the last three seldom run, and only they import Numba.
"""
