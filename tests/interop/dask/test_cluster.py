"""Calls on Dask arrays, on two worker processes."""

import os
import random

import numpy as np
import pytest

import jittensor as jt
from jittensor_kernels.cpu.threads.workers import workers
from tests.api.support import noise, same
from tests.safety.calls import MAKERS, random_call, random_values

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            env={"JITTENSOR_NUM_THREADS": "4"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", MAKERS)
def test_every_function(client, name):
    rng = random.Random(name)
    for _ in range(3):
        call = random_call(rng, name, 1500)
        inputs = [random_values(rng, call, shape) for shape in call.shapes]
        halves = [tuple(n // 2 + 1 for n in x.shape[:3]) + x.shape[3:] for x in inputs]
        same(call(list(map(da.from_array, inputs, halves))).compute(), call.expected(inputs))


def test_a_blocked_layout_with_a_fused_conversion(client):
    images = noise((4, 9, 10, 21), "u1")
    scale = 2.0 ** -(np.arange(21) % 3)
    options = {"source": "NHWC", "dtype": "f2", "scale": scale, "bias": 1, "scale_dim": "C"}
    blocked = jt.to_layout(da.from_array(images, (2, 5, 10, 6)), "NCHW8c", **options)
    expected = (images * scale + 1).astype("f2")
    padded = np.pad(expected, [(0, 0)] * 3 + [(0, 3)])
    same(blocked.compute(), padded.reshape(4, 9, 10, 3, 8).transpose(0, 3, 1, 2, 4))
    back = jt.to_layout(blocked, "NHWC", source="NCHW8c", sizes={"C": 21})
    same(back.compute(), expected)


def thread_facts():
    return os.getpid(), jt.get_num_threads(), workers.count


def test_workers_start_no_threads_of_ours(client):
    x = da.random.default_rng(0).integers(0, 256, (4096, 4096), "u1", chunks=2048).persist()
    transposed = jt.permute(x, (1, 0)).persist()
    assert (transposed == x.T).all().compute()
    pids, allowed, started = zip(*client.run(thread_facts).values(), strict=True)
    assert len({*pids, os.getpid()}) == 3
    assert (allowed, started) == ((4, 4), (0, 0))
