"""Tells the engine how to read PyTorch's plain CPU tensors without a call into Python for each.

DLPack's C functions give the geometry. They do not say whether the memory holds the values, as it
does not for a lazy negation, nor whether the storage still covers them. Such facts are read
from PyTorch's own structs, at offsets that are found by looking for known values in samples.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from jittensor._arrays.dlpack import DTYPE_NAMES
from jittensor._dtypes import as_dtype
from jittensor._interop.torch import private
from jittensor_kernels.cpu.threads.openmp import openmp_of
from jittensor_kernels.entry import capsule_pointer, immortal
from jittensor_kernels.record import WORD, Words, permanent
from jittensor_kernels.structs import HEADER, Exchange

_DESCRIBE = 5
"""The word of a `DLPackExchangeAPI` that fills in a tensor's description and allocates nothing."""
_TYPE_CODES = 32
_BODY_WORDS, _STORAGE_WORDS = 24, 10
"""Those that are searched. PyTorch's structs have at least so many."""


def exchange(is_recording: Callable[[], bool]) -> int:
    """Return the address of an `Exchange`, or 0 if this release must be read from Python."""
    if not private.ALLOWS_NATIVE_READING:
        return 0
    with contextlib.suppress(AttributeError, LookupError, RuntimeError, ValueError):
        functions = Words(
            capsule_pointer(torch.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
        )
        if functions[0] & 0xFFFF_FFFF == 1 and functions[_DESCRIBE]:
            # The caller's thread may be tracing, and would be given no plain samples.
            with ThreadPoolExecutor(1) as elsewhere:
                found = elsewhere.submit(_probed).result()
            _add_objects(found)
            found.describe, found.is_recording = functions[_DESCRIBE], immortal(is_recording)
            return found.address
    return 0


@functools.cache
def _openmp_runtime() -> int:
    has_openmp = sys.platform == "linux" and "backend: OpenMP" in torch.__config__.parallel_info()
    return openmp_of(private.EXTENSION_FILE, torch.get_num_threads) if has_openmp else 0


def _probed() -> Exchange:
    def sample(count: int, inference: bool, dtype: Any = torch.uint8) -> Any:
        with torch.inference_mode(inference):
            return torch.empty(count, dtype=dtype, device="cpu")

    samples = sample(1237, False), sample(4391, True)

    def offset(start: Callable[[Any], int], words: int, value: Callable[[Any], int]) -> int:
        """Return the first place that holds the value in every sample."""
        matches = [all(Words(start(x))[n] == value(x) for x in samples) for n in range(words)]
        return matches.index(True) * WORD

    body, keys = private.struct_address, private.dispatch_keys

    def storage(x: Any) -> int:
        return private.struct_address(x.untyped_storage())

    found = Exchange(permanent(Exchange.nbytes))
    found.body_at = offset(id, HEADER // WORD + 2, body)
    found.keys_at = offset(body, _BODY_WORDS, keys)
    found.storage_at = offset(body, _BODY_WORDS, storage)
    found.start_at = offset(storage, _STORAGE_WORDS, torch.Tensor.data_ptr)
    found.nbytes_at = offset(storage, _STORAGE_WORDS, torch.Tensor.numel)
    plain = sample(1, False, torch.float32)
    before = [Words(body(plain))[n] for n in range(_BODY_WORDS)]
    plain.requires_grad_()
    (changed,) = (n for n, old in enumerate(before) if not old and Words(body(plain))[n])
    found.history_at = changed * WORD
    found.plain_keys, found.optional_keys = keys(samples[0]), keys(samples[0]) ^ keys(samples[1])
    return found


def _add_objects(found: Exchange) -> None:
    found.tensor_type, found.parameter_type = immortal(torch.Tensor), immortal(torch.nn.Parameter)
    found.requires_grad = immortal(sys.intern("requires_grad"))
    found.dtype = immortal(sys.intern("dtype"))
    found.dtypes = Words(permanent(32 * _TYPE_CODES * WORD))
    own_dtypes = {}
    for (code, bits), name in DTYPE_NAMES.items():
        with contextlib.suppress(TypeError, AttributeError):
            own_dtypes[as_dtype(name)] = getattr(torch, name)
            found.dtypes[32 * code + bits // 8] = immortal(as_dtype(name))
    found.empty = immortal(private.empty_strided_cpu)
    found.openmp = _openmp_runtime()
    found.own_dtypes, found.watches = immortal(own_dtypes), immortal(private.WATCHES)
