"""Caches that lack a few small kernels, so that a test of compiling need not wait for them all."""

import shutil

import jittensor as jt
from jittensor_kernels import cache
from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.compiler import supply
from jittensor_kernels.cpu.host import host

TRANSPOSING, CONVERTING = "cpu.families.tiles.ladder", "cpu.simd.leaf"


def entry_of(kernel):
    return cache._path(supply._key(kernel, host()))


def lacking(folder, *modules):
    """Fill `folder` with every kernel but those of some modules, and return it."""
    jt.warmup()
    folder.mkdir(exist_ok=True)
    kept = [kernel for kernel in catalogue(host()) if kernel.module not in modules]
    assert not modules or len(kept) < len(catalogue(host()))
    for kernel in kept:
        shutil.copy(entry_of(kernel), folder)
    return folder
