"""Opening a FlatBuffers vector, which should cost the same at every length."""

from functools import partial
from importlib.util import find_spec

import numpy as np

import jittensor as jt
from jittensor_bench.timing import best_seconds, wall_clock

from .suites import SECONDS, SKIPPED


def track_open(items: str, length: int) -> float:
    if not find_spec("tflite"):
        return SKIPPED
    import flatbuffers
    import tflite

    builder = flatbuffers.Builder()
    # As offsets, zeros point at themselves. That is enough, since opening reads no item.
    vector = builder.CreateNumpyVector(np.zeros(length, np.uint32))
    tflite.ModelStart(builder)
    tflite.ModelAddMetadataBuffer(builder, vector)
    tflite.ModelAddBuffers(builder, vector)
    builder.Finish(tflite.ModelEnd(builder))
    model = tflite.Model.GetRootAs(builder.Output())
    field = {"numbers": "MetadataBuffer", "tables": "Buffers"}[items]
    open_view = partial(jt.VectorView.from_table, model, field)
    assert len(open_view()) == length
    return best_seconds(open_view, wall_clock, SECONDS)


vars(track_open).update(
    params=[["numbers", "tables"], [1, 1000, 1_000_000]],
    param_names=["items", "length"],
    pretty_name="open a VectorView",
    unit="seconds",
)
