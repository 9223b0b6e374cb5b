"""Takes a photograph from HWC to CHW and selects a channel, checked and timed against NumPy.

Needs scikit-image, for its photographs.
"""

import numpy as np
from skimage import data
from timing import compare

import jittensor as jt


def main() -> None:
    photograph = data.retina()
    print(f"A photograph of a retina: {photograph.dtype} {photograph.shape}")
    compare(
        "HWC to CHW",
        ours=lambda: jt.to_layout(photograph, "CHW", source="HWC"),
        numpy=lambda: np.ascontiguousarray(photograph.transpose(2, 0, 1)),
    )
    image = jt.Tensor(photograph, layout="HWC")
    compare(
        "the green channel",
        ours=lambda: jt.select(image, "C", 1),
        numpy=lambda: photograph[:, :, 1].copy(),
    )


if __name__ == "__main__":
    main()
