"""Sets up each contender for a transform on the current GPU.

All of them, and the events that time them, use the legacy default stream.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

import jittensor as jt
from jittensor._devices.cuda import current_gpu
from jittensor_bench import data, weights
from jittensor_bench.data import Array
from jittensor_bench.routines import Place, as_tensors, converted
from jittensor_bench.timing import Action, Trial, wall_clock
from jittensor_bench.transforms import Transform
from jittensor_kernels.address import address_of
from jittensor_kernels.cuda.runtime import LEGACY_STREAM, is_simulated

# An input at least this many times the size of L2 is gone from it by the next call.
L2_MULTIPLE = 2


def gpu() -> Any:
    """Return the current GPU, or raise `DeviceError` if there is none to time."""
    device = current_gpu().gpu
    if is_simulated():
        raise jt.DeviceError("the CUDA simulator cannot be timed: unset NUMBA_ENABLE_CUDASIM")
    return device


def trial(build: Callable[[float], Transform], scale: float) -> Trial:
    """Prepare a transform, enlarged if its input would stay in the L2 cache."""
    transform = build(1)
    input_bytes = math.prod(transform.shape) * np.dtype(transform.dtype).itemsize
    transform = build(scale * math.ceil(L2_MULTIPLE * gpu().l2_bytes / input_bytes))
    x = data.random_array(transform.shape, transform.dtype)
    expected = data.right_result(transform, x)
    nbytes = data.bytes_moved(x, expected)

    def calls(contender: str) -> list[Action]:
        if contender == "copy":
            return [_plain_copy(nbytes // 2)]
        return _SETUPS[contender](transform, x, data.blank_out(transform))

    def is_right(call: Action) -> bool:
        return data.matches(_to_host(call()), expected, transform.tolerance)

    return Trial(calls, is_right, nbytes, "copy", event_clock)


def recoding(make: Callable[[int], weights.Recoding], scale: float) -> Trial:
    """Prepare a conversion of weights, of which there are more than L2 has bytes."""
    least = math.ceil(gpu().l2_bytes / weights.SIDE**2)
    arrays, ours, peers = make(weights.side_for(scale * least))
    expected = peers["numpy"][0](np, *arrays)
    nbytes = expected.nbytes + sum(x.nbytes for x in arrays)

    def calls(contender: str) -> list[Action]:
        if contender == "copy":
            return [_plain_copy(nbytes // 2)]
        if contender == "jittensor":
            return [partial(ours, *map(_to_tensor, arrays), None)]
        torch = _import_torch()
        given = [weights.as_tensor(torch, x).cuda() for x in arrays]
        return [partial(idiom, torch, *given) for idiom in peers.get(contender, ())]

    return Trial(
        calls, lambda call: weights.is_expected(call(), expected), nbytes, "copy", event_clock
    )


def _wholes(send: Callable[[Array], Any]) -> Callable[[Array], tuple[Any, int]]:
    """Return what gives a view's memory on the GPU, which is sent once, and its offset there."""
    sent: dict[int, Any] = {}

    def whole_of(x: Array) -> tuple[Any, int]:
        whole = x.base if isinstance(x.base, np.ndarray) else x
        if id(whole) not in sent:
            sent[id(whole)] = send(whole.ravel("K").view(x.dtype))
        return sent[id(whole)], address_of(x) - address_of(whole)

    return whole_of


def _sent(calls: Any) -> Any:
    whole_of = _wholes(_to_tensor)

    def view(x: Array) -> Any:
        whole, offset = whole_of(x)
        return jt.from_buffer(whole, x.shape, x.dtype, offset=offset, strides=x.strides)

    return converted(calls, view, np.dtype)


def _sent_to_torch(torch: Any, calls: Any) -> Any:
    whole_of = _wholes(lambda x: _import_torch().from_numpy(x).cuda())

    def view(x: Array) -> Any:
        whole, offset = whole_of(x)
        steps = [stride // x.itemsize for stride in x.strides]
        return whole.as_strided(x.shape, steps, offset // x.itemsize)

    return as_tensors(torch, calls, view)


def planned_call() -> Trial:
    """The host's time to launch a planned permute, of a tensor so small that the GPU keeps up."""
    gpu()
    x, dims = data.random_array((3, 4, 5), "float32"), (2, 0, 1)

    def calls(contender: str) -> list[Action]:
        if contender == "jittensor":
            tensor, out = _to_tensor(x), _to_tensor(np.zeros((5, 3, 4), x.dtype))
            plan = jt.plan(jt.permute, tensor, dims)
            return [lambda: plan(tensor, out=out)]
        if contender == "torch":
            source = _import_torch().from_numpy(x).cuda()
            target = source.new_empty((5, 3, 4))
            return [lambda: target.copy_(source.permute(dims))]
        return []

    def host_clock(call: Action, count: int) -> float:
        gpu().synchronize(LEGACY_STREAM)
        return wall_clock(call, count)

    return Trial(
        calls, lambda call: np.array_equal(_to_host(call()), x.transpose(dims)), clock=host_clock
    )


def event_clock(call: Action, count: int) -> float:
    driver, run = _driver(), gpu().call
    start, end = _events(gpu())
    call()  # Keeps the GPU busy while the first timed call is launched.
    run(driver.cuEventRecord, start, LEGACY_STREAM)
    for _ in range(count):
        call()
    run(driver.cuEventRecord, end, LEGACY_STREAM)
    run(driver.cuEventSynchronize, end)
    return float(run(driver.cuEventElapsedTime, start, end)) / 1000


@cache
def _events(device: Any) -> list[Any]:
    return [device.call(_driver().cuEventCreate, 0) for _ in range(2)]


def _plain_copy(nbytes: int) -> Action:
    """The driver is called directly, so that no wrapper's time on the host slows the yardstick."""
    source, out = (jt.zeros(nbytes, "uint8", device="cuda") for _ in range(2))
    copy = partial(gpu().call, _driver().cuMemcpyAsync)
    return lambda: copy(out.data_ptr, source.data_ptr, nbytes, LEGACY_STREAM)


def _driver() -> Any:
    from cuda.bindings import driver

    return driver


def _import_torch() -> Any:
    import torch

    if not torch.cuda.is_available():
        raise jt.DeviceError(f"PyTorch {torch.__version__} cannot use the GPU")
    return torch


def _to_tensor(x: Array) -> Any:
    return jt.Tensor(x).to("cuda")


def _to_host(result: Any) -> Array:
    return np.asarray(result.to("cpu").numpy() if hasattr(result, "to") else result.get())


def _jittensor(transform: Transform, x: Array, out: Array | None) -> list[Action]:
    return [
        partial(
            transform.ours,
            transform.arrange(_to_tensor(x)),
            None if out is None else _to_tensor(out),
        )
    ]


def _torch(transform: Transform, x: Array, out: Array | None) -> list[Action]:
    torch = _import_torch()
    target = None if out is None else torch.from_numpy(out).cuda()
    return transform.calls("torch", torch, torch.from_numpy(x).cuda(), target)


def _compiled_torch(transform: Transform, x: Array, _: Array | None) -> list[Action]:
    """Inductor writes a result of its own, which PyTorch's pool hands out with no GPU work."""
    torch = _import_torch()
    torch.compiler.reset()  # After a few shapes, Dynamo would stop compiling the same code.
    source = transform.arrange(torch.from_numpy(x).cuda())
    return [
        partial(torch.compile(idiom, dynamic=False, fullgraph=True), torch, source, None)
        for idiom in transform.peers.get("torch.compile", ())
    ]


def _cupy(transform: Transform, x: Array, out: Array | None) -> list[Action]:
    import cupy

    return transform.calls(
        "cupy", cupy, cupy.asarray(x), None if out is None else cupy.asarray(out)
    )


_SETUPS = {
    "jittensor": _jittensor,
    "torch": _torch,
    "torch.compile": _compiled_torch,
    "cupy": _cupy,
}
PLACE = Place(_sent, _sent_to_torch, _to_host, lambda: gpu().synchronize(LEGACY_STREAM))
