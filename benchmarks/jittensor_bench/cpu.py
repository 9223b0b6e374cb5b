"""Sets up each contender for a transform on the CPU, all with jittensor's thread count."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import jittensor as jt
from jittensor_bench import data
from jittensor_bench.data import Array
from jittensor_bench.timing import Action, Trial
from jittensor_bench.transforms import Transform

ONNX_OPSET = 17


def trial(build: Callable[[float], Transform], scale: float, reads: bool, own_copy: bool) -> Trial:
    """Prepare a transform. `suites.Settings` explains `reads` and `own_copy`."""
    transform = build(scale)
    x = data.random_array(transform.shape, transform.dtype)
    expected, out = data.right_result(transform, x), data.blank_out(transform)
    nbytes = data.bytes_moved(x, expected)

    def calls(contender: str) -> list[Action]:
        if contender == "copy":
            found = contiguous_copies(nbytes // 2, out is None, own_copy)
        else:
            found = _SETUPS[contender](transform, x, out)
        return [partial(_then_read, call) for call in found] if reads else found

    def is_right(call: Action) -> bool:
        if out is not None:
            out.view(np.uint8).fill(data.UNWRITTEN)
        return data.matches(np.asarray(call()), expected, transform.tolerance)

    return Trial(calls, is_right, nbytes, "copy")


def import_torch() -> Any:
    import torch

    torch.set_num_threads(jt.get_num_threads())
    return torch


def _jittensor(transform: Transform, x: Array, out: Array | None) -> list[Action]:
    return [partial(transform.ours, transform.arrange(x), out)]


def _numpy(transform: Transform, x: Array, out: Array | None) -> list[Action]:
    return transform.calls("numpy", np, x, out)


def _torch(transform: Transform, x: Array, out: Array | None) -> list[Action]:
    torch = import_torch()
    target = None if out is None else torch.from_numpy(out)
    return transform.calls("torch", torch, torch.from_numpy(x), target)


def _opencv(transform: Transform, x: Array, out: Array | None) -> list[Action]:
    import cv2

    cv2.setNumThreads(jt.get_num_threads())
    return transform.calls("opencv", cv2, x, out)


def _jax(transform: Transform, x: Array, _: Array | None) -> list[Action]:
    """JAX cannot write into an array, so it always allocates."""
    os.environ["PJRT_NPROC"] = str(jt.get_num_threads())  # XLA sizes its pools by this.
    import jax

    jax.config.update("jax_enable_x64", True)

    def compiled(idiom: Callable[..., Any]) -> Action:
        function = jax.jit(lambda x: idiom(jax, transform.arrange(x), None))
        own = jax.device_put(x, jax.devices("cpu")[0])
        return lambda: function(own).block_until_ready()

    return [compiled(idiom) for idiom in transform.peers.get("jax", ())]


def _onnxruntime(transform: Transform, x: Array, out: Array | None) -> list[Action]:
    if transform.dims is None or x.itemsize > 8:
        return []
    # It has no complex numbers, and a permute needs only the item's size.
    bits = x.view(np.int64) if x.dtype.kind == "c" else x
    session = _transpose_session(bits, transform.dims)
    if out is None:
        return [lambda: session.run(None, {"x": bits})[0].view(x.dtype)]
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, bits.dtype, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, bits.dtype, out.shape, out.ctypes.data)

    def run() -> Array:
        session.run_with_iobinding(binding)
        return out

    return [run]


def _transpose_session(x: Array, dims: tuple[int, ...]) -> Any:
    import onnxruntime
    from onnx import helper

    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node("Transpose", ["x"], ["y"], perm=dims)],
        "permute",
        [helper.make_tensor_value_info("x", kind, x.shape)],
        [helper.make_tensor_value_info("y", kind, [x.shape[axis] for axis in dims])],
    )
    model = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", ONNX_OPSET)]
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = jt.get_num_threads()
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def contiguous_copies(nbytes: int, allocates: bool, own_copy: bool = False) -> list[Action]:
    """Return `np.copyto` split over the threads, and on one, which suits small copies better."""
    source, reused = np.ones(nbytes, np.uint8), np.ones(nbytes, np.uint8)

    def copy(parts: list[slice]) -> Array:
        out = np.empty_like(source) if allocates else reused
        others = [_pool(len(parts)).submit(np.copyto, out[p], source[p]) for p in parts[1:]]
        np.copyto(out[parts[0]], source[parts[0]])
        for task in others:
            task.result()
        return out

    ours: list[Action] = [partial(jt.copy, source, out=None if allocates else reused)]
    return (ours if own_copy else []) + [
        partial(copy, [slice(nbytes * i // n, nbytes * (i + 1) // n) for i in range(n)])
        for n in {1, jt.get_num_threads()}
    ]


@functools.lru_cache(maxsize=1)
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads - 1)


def _then_read(call: Action) -> Any:
    result = call()
    np.asarray(result).view(np.uint8).max()
    return result


_SETUPS: dict[str, Callable[[Transform, Array, Array | None], list[Action]]] = {
    "jittensor": _jittensor,
    "numpy": _numpy,
    "torch": _torch,
    "onnxruntime": _onnxruntime,
    "jax": _jax,
    "opencv": _opencv,
}
