"""Letterboxes and normalises photographs into one reused batch, and classifies them.

The predictions are checked against those of the usual PyTorch preprocessing, and both are timed.
Needs PyTorch, scikit-image, huggingface_hub and safetensors, and downloads 47 MB once.
"""

import numpy as np
import resnet18
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from skimage import data
from timing import milliseconds

import jittensor as jt

MODEL = "timm/resnet18.a1_in1k"
PHOTOGRAPHS = ("chelsea", "coffee", "rocket", "astronaut", "hubble_deep_field", "retina")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIDE, GREY = 288, 114


def load(name: str) -> np.ndarray:
    """Return a photograph as uint8 HWC, resized so that its longer side fills the square."""
    return np.array(ImageOps.contain(Image.fromarray(getattr(data, name)()), (SIDE, SIDE)))


def bars(length: int) -> tuple[int, int]:
    before = (SIDE - length) // 2
    return before, SIDE - length - before


def with_jittensor(images: list[np.ndarray], squares: np.ndarray, batch: torch.Tensor) -> None:
    for image, square in zip(images, squares, strict=True):
        jt.pad(image, (bars(image.shape[0]), bars(image.shape[1]), (0, 0)), value=GREY, out=square)
    jt.normalize(squares, "NCHW", source="NHWC", mean=MEAN, std=STD, out=batch)


def as_usual(images: list[np.ndarray]) -> torch.Tensor:
    """The steps of torchvision's Pad, ToTensor and Normalize, then a DataLoader's stack."""
    mean, std = torch.tensor(MEAN)[:, None, None], torch.tensor(STD)[:, None, None]
    samples = []
    for image in images:
        planes = torch.from_numpy(image).permute(2, 0, 1)
        widths = (*bars(image.shape[1]), *bars(image.shape[0]))
        square = torch.nn.functional.pad(planes, widths, value=GREY).contiguous()
        samples.append(square.float().div_(255).sub_(mean).div_(std))
    return torch.stack(samples)


def main() -> None:
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    images = [load(name) for name in PHOTOGRAPHS]
    squares = np.empty((len(images), SIDE, SIDE, 3), np.uint8)
    batch = torch.empty(len(images), 3, SIDE, SIDE)

    ours = milliseconds(lambda: with_jittensor(images, squares, batch))
    usual = milliseconds(lambda: as_usual(images))

    reference = as_usual(images)
    torch.testing.assert_close(batch, reference)
    found, expected = (resnet18.logits(weights, x).softmax(1).max(1) for x in (batch, reference))
    assert found.indices.equal(expected.indices)
    for name, label, p, usual_p in zip(
        PHOTOGRAPHS, found.indices, found.values, expected.values, strict=True
    ):
        print(f"{name}: ImageNet class {label}, p = {p:.4f} (usual preprocessing: {usual_p:.4f})")
    print(f"Same predictions. jittensor {ours:.3f} ms, PyTorch {usual:.3f} ms, {usual / ours:.1f}x")


if __name__ == "__main__":
    main()
