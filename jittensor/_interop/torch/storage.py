"""Keeps a Tensor safe over PyTorch's memory, which PyTorch may move or free.

A storage gets new memory when it is shared with another process, resized, or first written after a
lazy clone. A Tensor looks before each use, and follows. An array that it gave out cannot, so for
those the old memory is kept.
"""

import types
import weakref
from typing import Any

import numpy as np
import torch

from jittensor._arrays.operand import Operand
from jittensor._interop.torch import private
from jittensor_kernels.forks import loading
from jittensor_kernels.memory_views import readable

_BYTE = np.dtype(np.uint8)


class _Keeper:
    storage: Any
    """It owns the memory, and no tensor uses it."""


_keepers: weakref.WeakValueDictionary[tuple[int, int, int], _Keeper] = weakref.WeakValueDictionary()


def alias_of(x: Any) -> Any:
    """Return a tensor of our own, which survives `x.set_()` and shares the version counter."""
    alias = x.detach()
    storage = alias.untyped_storage()
    if alias.is_cpu and storage.resizable():
        # Showing the storage to NumPy makes PyTorch refuse to resize it.
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
    alias._jittensor = types.SimpleNamespace(
        storage=storage, start=storage.data_ptr(), nbytes=storage.nbytes(), is_kept=False
    )
    return alias


def refreshed(held: Operand) -> Operand:
    view, tag, device, owner = held
    was = getattr(owner, "_jittensor", None)
    if was is None or not view.size:
        return held
    start = was.storage.data_ptr()
    if not start or was.storage.nbytes() < was.nbytes:
        raise ValueError("PyTorch has freed or shrunk this Tensor's memory: wrap the tensor again")
    if start == was.start:
        return held
    alias, address = alias_of(owner), held.address - was.start + start
    moved = device.view(address, view.shape, view.strides, view.dtype, alias, held.readonly)
    return Operand(moved, tag, device, alias)


def keep(owner: Any) -> None:
    """Make the storage borrow its own memory from a keeper, which the alias holds too."""
    was = getattr(owner, "_jittensor", None)
    if was is None or was.is_kept:
        return
    storage = was.storage
    # Shared memory stays where it is, and only its first owner knows it for shared.
    if was.nbytes and owner.is_cpu and not storage.is_shared() and private.swap_memory:
        key = id(storage), was.start, was.nbytes
        with loading():
            if (keeper := _keepers.get(key)) is None:
                keeper = _keepers[key] = _Keeper()
                memory = readable(was.start, (was.nbytes,), (1,), _BYTE, keeper)
                keeper.storage = torch.from_numpy(memory).untyped_storage()
                private.swap_memory(storage, keeper.storage)
        was.keeper = keeper
    was.is_kept = True
