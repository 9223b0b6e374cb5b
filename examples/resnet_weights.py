"""Repacks every convolution weight of a ResNet-18, checked and timed against NumPy.

Needs huggingface_hub and safetensors, and downloads 47 MB once.
"""

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from timing import compare

import jittensor as jt

MODEL = "timm/resnet18.a1_in1k"


def main() -> None:
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = [tensor for tensor in tensors.values() if tensor.ndim == 4]
    megabytes = sum(weight.nbytes for weight in weights) / 1e6
    print(f"{MODEL}: {len(weights)} convolution weights, {megabytes:.0f} MB")
    compare(
        "OIHW to OHWI",
        ours=lambda: [jt.to_layout(w, "OHWI", source="OIHW") for w in weights],
        numpy=lambda: [w.transpose(0, 2, 3, 1).copy() for w in weights],
    )
    compare(
        "OIHW to HWIO",
        ours=lambda: [jt.to_layout(w, "HWIO", source="OIHW") for w in weights],
        numpy=lambda: [w.transpose(2, 3, 1, 0).copy() for w in weights],
    )
    # The matrix that multiplies the unfolded patches of an NHWC image.
    views = [np.transpose(w, (2, 3, 1, 0)) for w in weights]
    compare(
        "OIHW to an (H*W*I, O) matrix",
        ours=lambda: [jt.reshape(view, (-1, view.shape[-1])) for view in views],
        numpy=lambda: [view.copy().reshape(-1, view.shape[-1]) for view in views],
    )


if __name__ == "__main__":
    main()
