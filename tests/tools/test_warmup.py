"""After `warmup`, a new process finds the common kernels in the cache."""

from tests.tools.checkout import output_of

COMMON_CALLS = """
import numpy as np, jittensor as jt
for size in [(224, 224), (1080, 1920)]:
    frame = np.zeros((*size, 3), "uint8")
    jt.permute(frame, (2, 0, 1))
    jt.flip(frame, -1)
    jt.normalize(frame, "NCHW", source="HWC", mean=(0.4, 0.5, 0.6), std=(0.1, 0.2, 0.3))
for batch in (1, 32):
    jt.permute(np.zeros((batch, 64, 32, 32), "float32"), (0, 2, 3, 1))
"""


def test_common_calls_compile_nothing_after_warmup(tmp_path):
    cache = {"JITTENSOR_CACHE_DIR": str(tmp_path)}
    assert str(tmp_path) in output_of("-m", "jittensor", "warmup", **cache)
    compiled = set(tmp_path.iterdir())
    assert compiled
    output_of("-c", COMMON_CALLS, **cache)
    assert set(tmp_path.iterdir()) == compiled
