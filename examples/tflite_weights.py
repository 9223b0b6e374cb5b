"""Repacks the convolution weights of a memory-mapped .tflite model, and checks the round trip.

Needs the tflite package, for the classes that flatc generated from the model schema.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import tflite
from timing import compare

import jittensor as jt

view = jt.VectorView.from_table

# A depthwise filter is stored as (1, H, W, channels): one input for each output.
LAYOUTS = {tflite.BuiltinOperator.CONV_2D: "OHWI", tflite.BuiltinOperator.DEPTHWISE_CONV_2D: "IHWO"}
TYPE_NAMES = {
    code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()
}


def convolution_weights(model: Any) -> Iterator[jt.Tensor]:
    """Yield each convolution's filter as a tensor over the model's own bytes."""
    codes, buffers = view(model, "OperatorCodes"), view(model, "Buffers")
    for graph in view(model, "Subgraphs"):
        tensors = view(graph, "Tensors")
        for operator in view(graph, "Operators"):
            code = codes[operator.OpcodeIndex()]
            layout = LAYOUTS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()))
            if layout is None:
                continue
            tensor = tensors[view(operator, "Inputs")[1]]
            # A filter that another operator computes has no bytes in the file.
            if raw := view(buffers[tensor.Buffer()], "Data"):
                yield raw.tensor(view(tensor, "Shape"), TYPE_NAMES[tensor.Type()], layout)


def as_numpy(weight: jt.Tensor, layout: str) -> np.ndarray:
    return weight.numpy().transpose([weight.layout.axis(letter) for letter in layout])


def packed_by_numpy(weight: jt.Tensor) -> np.ndarray:
    """Return Arm's OHWIo4i2: blocks of 4 outputs by 2 inputs, padded with zeros."""
    ohwi = as_numpy(weight, "OHWI")
    o, h, w, i = ohwi.shape
    padded = np.pad(ohwi, ((0, -o % 4), (0, 0), (0, 0), (0, -i % 2)))
    blocks = padded.reshape(len(padded) // 4, 4, h, w, -1, 2)
    return blocks.transpose(0, 2, 3, 4, 1, 5).copy()


def repack(path: str) -> None:
    content = np.memmap(path, mode="r")
    if not tflite.Model.ModelBufferHasIdentifier(content[:8].tobytes(), 0):
        raise ValueError("not a TensorFlow Lite model")
    weights = list(convolution_weights(tflite.Model.GetRootAs(content)))
    for weight in weights:
        assert np.shares_memory(weight.numpy(), content)
        packed = weight.to_layout("OIHW").to_layout("OHWIo4i2")
        assert packed.to_layout(weight.layout).equals(weight)
        print(f"{weight.dtype} {weight.layout} {weight.shape} -> {packed.layout} {packed.shape}")
    print(f"{len(weights)} weights wrapped without a copy; every round trip is exact")
    compare(
        "to OIHW",
        ours=lambda: [jt.to_layout(weight, "OIHW") for weight in weights],
        numpy=lambda: [as_numpy(weight, "OIHW").copy() for weight in weights],
    )
    compare(
        "to OHWIo4i2",
        ours=lambda: [jt.to_layout(weight, "OHWIo4i2") for weight in weights],
        numpy=lambda: [packed_by_numpy(weight) for weight in weights],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a .tflite file")
    path = parser.parse_args().model
    try:
        repack(path)
    except (OSError, ValueError, IndexError) as error:
        parser.exit(1, f"{path}: {error}\n")


if __name__ == "__main__":
    main()
