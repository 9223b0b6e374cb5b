"""An install without kernels, and a cache that lacks a few, so that compiling them is quick."""

import marshal
import os
from unittest import mock

from jittensor_kernels import cache
from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.compiler import store
from jittensor_kernels.cpu.host import host
from tests.tools.checkout import ROOT, copy_packages


def transposes_words(kernel):
    return kernel.module.endswith("ladder") and kernel.variant[0].item == 4


def cold(home, is_missing=transposes_words):
    """Return the environment of a program that has to compile. Its files are under `home`."""
    site, folder = copy_packages(home / "site"), home / "cache"
    codes = store.complete(host())
    kept = {repr(k): codes[repr(k)] for k in catalogue(host()) if not is_missing(k)}
    with mock.patch.dict(os.environ, JITTENSOR_CACHE_DIR=str(folder)):
        cache.write(store._key(host()), marshal.dumps(kept))
    return {"JITTENSOR_CACHE_DIR": str(folder), "PYTHONPATH": f"{site}{os.pathsep}{ROOT}"}
