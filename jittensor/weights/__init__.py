"""Reads and writes checkpoints' own formats of quantized weights.

A result is of the first argument's kind, and on its device. Readers take `dtype` and `out` as
`jittensor.copy` does, and give float32 by default.

>>> stored = jt.weights.to_gguf(np.full(32, 127, np.float32), "Q8_0")
>>> jt.weights.from_gguf(stored, "Q8_0", dtype="float16")[:2]
array([127., 127.], dtype=float16)
"""

from jittensor import _libraries  # noqa: F401 (registers the kinds of arrays)
from jittensor._interop.torch.dynamo_stubs import keep_out_of_graph as _keep_out_of_graph
from jittensor.weights._codebooks import from_nf4, from_nvfp4
from jittensor.weights._gguf import from_gguf
from jittensor.weights._gguf_writer import to_gguf
from jittensor.weights._words import from_awq, from_gptq

__all__ = ["from_awq", "from_gguf", "from_gptq", "from_nf4", "from_nvfp4", "to_gguf"]

for _name in __all__:
    globals()[_name].__module__ = __name__
    _keep_out_of_graph(globals()[_name])
