"""DLPack, in and out.

Capsules are read and adjusted in place, since NumPy's own routines take only CPU memory and, before
NumPy 2.5, neither bfloat16 nor float8.
"""

import contextlib
import ctypes
from typing import Any

import numpy as np

from jittensor._arrays.operand import Foreign, Operand, at_address
from jittensor._checks import MAX_RANK, MismatchError, brief
from jittensor._devices.cuda import cuda_device, gpu_count
from jittensor._devices.device import CPU, DEFAULT_STREAM, Device
from jittensor._dtypes import FLOAT4_PAIR, DType, as_dtype
from jittensor._geometry.views import dense_strides
from jittensor_kernels.backend import DeviceError
from jittensor_kernels.conversions import is_extension
from jittensor_kernels.entry import c_api, capsule_pointer, immortal
from jittensor_kernels.memory_views import readable

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY, _IS_COPIED = 1, 2
_LEGACY, _VERSIONED = b"dltensor", b"dltensor_versioned"
_USED = {name: b"used_" + name for name in (_LEGACY, _VERSIONED)}
immortal(_USED)  # A capsule keeps only the address of its name.
_FLOAT4_PAIR = 17, 4, 2
"""Its type code, bits and lanes."""

_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
DTYPE_NAMES = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (4, 16): "bfloat16",
    **{(5, bits): f"complex{bits}" for bits in (32, 64, 128)},
    (6, 8): "bool",
    **{(code, 8): f"float8_{name}" for code, name in enumerate(_FLOAT8, 7)},
}
"""Dtype names, by DLPack's type code and width in bits."""
_CODES = {name: code for (code, _), name in DTYPE_NAMES.items()}


class CopiedError(MismatchError, BufferError):
    """A producer gave a copy, where only its own memory will do."""


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Legacy(ctypes.Structure):
    _fields_ = (("tensor", _DLTensor), ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p))


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


_is_named = c_api("PyCapsule_IsValid", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_rename = c_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Consumed:
    """Takes a capsule's array from it, and frees that when it is itself freed."""

    def __init__(self, capsule: object, header: _Versioned | None) -> None:
        name = _LEGACY if header is None else _VERSIONED
        self._address = capsule_pointer(capsule, name)
        deleter = (header or _Legacy.from_address(self._address)).deleter
        _rename(capsule, _USED[name])
        self._capsule, self._delete = capsule, deleter and _Deleter(deleter)

    def __del__(self) -> None:
        if delete := self.__dict__.pop("_delete", None):
            delete(self._address)


def _opened(capsule: object) -> tuple[_DLTensor, _Versioned | None]:
    if _is_named(capsule, _LEGACY):
        return _DLTensor.from_address(capsule_pointer(capsule, _LEGACY)), None
    if not _is_named(capsule, _VERSIONED):
        raise TypeError(f"__dlpack__ must return an unused DLPack capsule, not {brief(capsule)}")
    header = _Versioned.from_address(capsule_pointer(capsule, _VERSIONED))
    if header.major != 1:
        raise BufferError(f"cannot read DLPack {header.major}.{header.minor}: only 1.x is known")
    return header.tensor, header


def of_dlpack(producer: Any, copy: bool | None = None, to_host: bool = False) -> Operand:
    """Describe a producer's array. With `to_host`, it is asked to leave a device that we lack."""
    device_type, _ = getattr(producer, "__dlpack_device__", lambda: (_CPU, 0))()
    wishes: dict[str, Any] = {} if copy is None else {"copy": copy}
    if to_host and device_type not in (_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED):
        wishes["dl_device"] = _CPU, 0
    capsule = _capsule_of(producer, device_type in (_CUDA, _CUDA_MANAGED), wishes)
    tensor, header = _opened(capsule)
    if copy is False and header and header.flags & _IS_COPIED:
        raise CopiedError(f"{brief(producer)} exports a copy, so a write to it would be lost")
    rank, dtype = tensor.ndim, _dtype(tensor)
    if not 0 <= rank <= MAX_RANK:
        raise ValueError(f"a rank of {rank} is outside 0 to {MAX_RANK}")
    if rank and not tensor.shape:
        raise ValueError(f"a DLPack tensor of rank {rank} has no shape")
    strides = [step * dtype.itemsize for step in tensor.strides[:rank]] if tensor.strides else None
    device, readonly = _device(tensor), bool(header and header.flags & _READ_ONLY)
    address, shape = tensor.data + tensor.byte_offset, tensor.shape[:rank]
    consumed = _Consumed(capsule, header)
    owner = consumed if device is CPU else Foreign(consumed)
    return at_address(address, shape, strides, dtype, device, owner, readonly)


def _capsule_of(producer: Any, waits: bool, wishes: dict[str, Any]) -> object:
    waiting = {"stream": DEFAULT_STREAM} if waits else {}
    # An older producer takes fewer keywords.
    for keywords in (wishes, {}) if wishes else ({},):
        with contextlib.suppress(TypeError):
            return producer.__dlpack__(max_version=(1, 1), **keywords, **waiting)
    return producer.__dlpack__(**waiting)


def _dtype(tensor: _DLTensor) -> DType:
    if (tensor.code, tensor.bits, tensor.lanes) == _FLOAT4_PAIR:
        return FLOAT4_PAIR
    name = DTYPE_NAMES.get((tensor.code, tensor.bits))
    if name is None or tensor.lanes != 1:
        raise TypeError(
            f"DLPack type {tensor.code} with {tensor.lanes} lanes of {tensor.bits} bits "
            "has no NumPy dtype"
        )
    return as_dtype(name)


def _device(tensor: _DLTensor) -> Device:
    if tensor.device_type in (_CPU, _CUDA_HOST):
        return CPU
    if tensor.device_type in (_CUDA, _CUDA_MANAGED):
        return cuda_device(tensor.device_id)
    raise DeviceError(f"DLPack device type {tensor.device_type} is neither the CPU nor CUDA")


def device_at(dl_device: Any) -> Device:
    """Return the device that a consumer asks for."""
    device_type, index = dl_device
    if device_type == _CPU:
        return CPU
    if device_type == _CUDA and 0 <= index < gpu_count():
        return cuda_device(index)
    raise BufferError(f"cannot export to DLPack device {brief(dl_device)}, which is not present")


def dlpack_device(operand: Operand) -> tuple[int, int]:
    view, _, device, _ = operand
    kind = _CPU if device is CPU else _CUDA_MANAGED if device.is_managed(view) else _CUDA
    return kind, device.index


def export(operand: Operand, max_version: tuple[int, int] | None, copied: bool) -> object:
    """Have NumPy wrap the memory as plain words, then write the true type and device over its."""
    view, dtype = operand.view, operand.view.dtype
    code = _FLOAT4_PAIR if dtype == FLOAT4_PAIR else (_type_code(dtype), 8 * dtype.itemsize, 1)
    dense = dense_strides(view.shape, dtype.itemsize)
    strides = tuple(
        own if extent > 1 and view.nbytes else usual
        for extent, own, usual in zip(view.shape, view.strides, dense, strict=True)
    )
    if any(stride < 0 or stride % dtype.itemsize for stride in strides):
        raise BufferError(
            f"cannot export strides {view.strides} of {dtype} by DLPack, whose consumers "
            "need whole items and no negative stride: pass copy=True, or call contiguous() first"
        )
    words = np.dtype(f"u{dtype.itemsize}") if is_extension(dtype) or dtype.names else dtype
    array = readable(operand.address, view.shape, strides, words, operand.owner, operand.readonly)
    capsule = array.__dlpack__(max_version=max_version)
    tensor, header = _opened(capsule)
    tensor.code, tensor.bits, tensor.lanes = code
    tensor.device_type, tensor.device_id = dlpack_device(operand)
    if operand.device is not CPU and not view.nbytes:
        tensor.data = 0
    if header and copied:
        header.flags |= _IS_COPIED
    return capsule


def _type_code(dtype: DType) -> int:
    if not dtype.isnative or dtype.name not in _CODES:
        raise BufferError(
            f"cannot export {dtype} by DLPack, which carries numbers in native byte order: "
            "convert it with astype, or use numpy()"
        )
    return _CODES[dtype.name]
