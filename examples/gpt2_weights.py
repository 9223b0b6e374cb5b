"""Converts a safetensors file, by default GPT-2's, to float8 and to grouped int4, and reads both.

    python examples/gpt2_weights.py OUTPUT_FOLDER [--model FILE]

Each matrix of floats gets codes and scales, and any other tensor is kept as it is. Only a band of
one matrix is in memory at a time. GPT-2 stores its Conv1D weights as (input, output), and they are
transposed in the pass that quantizes them. PyTorch is loaded only afterwards, for the comparison.
"""

import argparse
import filecmp
import json
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from timing import milliseconds

import jittensor as jt

FLOATS = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
BAND_VALUES = 1 << 23


class Format(NamedTuple):
    dtype: str
    highest: int
    block: tuple[int, int]
    packs: bool
    stored_as: str

    def quantize(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pack_dim = 1 if self.packs else None
        codes, scale, _ = jt.dynamic_quantize(x, self.dtype, block=self.block, pack_dim=pack_dim)
        return codes, scale

    def dequantize(self, codes: Any, scale: Any, columns: int) -> Any:
        packing: dict[str, Any] = {"packed": self.dtype, "size": columns} if self.packs else {}
        return jt.dequantize(codes, scale=scale, block=self.block, **packing)


FORMATS = {
    "float8": Format("float8_e4m3fn", 448, (128, 128), False, "F8_E4M3"),
    "int4": Format("int4", 7, (1, 32), True, "U8"),
}


class Stored(NamedTuple):
    """A tensor in a file."""

    path: Path
    name: str
    dtype: str
    shape: list[int]
    offset: int
    nbytes: int

    @property
    def is_matrix(self) -> bool:
        return self.dtype in FLOATS and len(self.shape) == 2 and self.nbytes > 0

    @property
    def is_conv1d(self) -> bool:
        return self.name.endswith((".c_attn.weight", ".c_proj.weight", ".c_fc.weight"))

    def bands(self) -> Iterator[np.ndarray]:
        """Map some rows of a matrix at a time. A Conv1D weight comes whole, and transposed."""
        (rows, columns), dtype = self.shape, FLOATS[self.dtype]
        step = rows if self.is_conv1d else max(BAND_VALUES // columns // 128, 1) * 128
        for row in range(0, rows, step):
            start, shape = self.offset + row * self.nbytes // rows, (min(step, rows - row), columns)
            x = np.asarray(np.memmap(self.path, dtype, "c", start, shape))
            yield x.T if self.is_conv1d else x


def tensors(path: Path) -> list[Stored]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    return [
        Stored(path, name, entry["dtype"], entry["shape"], start + begin, end - begin)
        for name, entry in header.items()
        for begin, end in [entry["data_offsets"]]
    ]


def new_header(model: Path, form: Format) -> dict[str, Any]:
    entries = []
    for x in tensors(model):
        if not x.is_matrix:
            entries.append((x.name, x.dtype, x.shape, x.nbytes))
            continue
        rows, columns = x.shape[::-1] if x.is_conv1d else x.shape
        blocks = [-(-rows // form.block[0]), -(-columns // form.block[1])]
        columns = -(-columns // 2) if form.packs else columns
        entries.append((f"{x.name}_scale", "F32", blocks, 4 * blocks[0] * blocks[1]))
        entries.append((x.name, form.stored_as, [rows, columns], rows * columns))
    header, end = {}, 0
    # With the sizes that are multiples of 8, 4 and 2 in that order, every tensor is aligned.
    for name, dtype, shape, nbytes in sorted(entries, key=lambda entry: -np.gcd(entry[3], 8)):
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end := end + nbytes]}
    return header


def convert(model: Path, path: Path, form: Format, quantize: Callable[..., Any]) -> None:
    header = new_header(model, form)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    places = {name: 8 + len(text) + entry["data_offsets"][0] for name, entry in header.items()}
    path.unlink(missing_ok=True)
    with path.open("wb") as file:

        def append(name: str, x: np.ndarray) -> None:
            file.seek(places[name])
            places[name] += file.write(x.reshape(-1).view(np.uint8).data)

        file.write(len(text).to_bytes(8, "little") + text)
        for x in tensors(model):
            if x.is_matrix:
                for codes, scale in map(quantize, x.bands()):
                    append(x.name, codes)
                    append(f"{x.name}_scale", scale)
            elif x.nbytes:
                append(x.name, np.memmap(model, np.uint8, "r", x.offset, x.nbytes))


def as_tensor(x: np.ndarray) -> Any:
    import torch

    return torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))


class WithPytorch:
    """A format's two conversions in PyTorch's operators, which give the same bytes."""

    def __init__(self, form: Format) -> None:
        import torch

        self.torch, self.form = torch, form

    def quantize(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        torch, blocks = self.torch, self._in_blocks(as_tensor(x))
        scale = blocks.abs().amax((1, 3)).float() / self.form.highest
        scale = torch.where(scale == 0, 1, scale).contiguous()
        wide = blocks / scale[:, None, :, None]
        if self.form.packs:
            even_columns = x.shape[1] + x.shape[1] % 2
            codes = self._as_matrix(wide.round_().to(torch.int8), len(x), even_columns)
            codes = codes[:, ::2] & 15 | codes[:, 1::2] << 4
        else:
            codes = self._as_matrix(wide.to(torch.float8_e4m3fn), *x.shape)
        return codes.contiguous().view(torch.uint8).numpy(), scale.numpy()

    def dequantize(self, codes: Any, scale: Any, columns: int) -> Any:
        if self.form.packs:
            codes = codes.view(self.torch.int8)
            codes = self.torch.stack([codes << 4 >> 4, codes >> 4], -1).flatten(1)
        wide = self._in_blocks(codes.float()).mul_(scale[:, None, :, None])
        return self._as_matrix(wide, len(codes), columns)

    def _in_blocks(self, x: Any) -> Any:
        rows, columns = self.form.block
        if len(x) % rows or x.shape[1] % columns:
            x = self.torch.nn.functional.pad(x, (0, -x.shape[1] % columns, 0, -len(x) % rows))
        return x.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))

    def _as_matrix(self, blocks: Any, rows: int, columns: int) -> Any:
        return blocks.flatten(2).flatten(0, 1)[:rows, :columns]


def compare(model: Path, path: Path, form: Format) -> str:
    """Check a file against the same conversion in PyTorch, and time both in each direction."""
    import torch
    from safetensors import safe_open

    plain = WithPytorch(form)
    times, error, power = np.zeros(4), 0.0, 0.0
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        other = Path(folder, "other")
        for n, function in enumerate((form.quantize, plain.quantize)):
            times[n] = milliseconds(partial(convert, model, other, form, function), runs=3)
        assert filecmp.cmp(path, other, shallow=False)
    with safe_open(path, "pt") as file:
        for stored in filter(lambda x: x.is_matrix, tensors(model)):
            x = torch.cat([as_tensor(band) for band in stored.bands()]).float()
            given = (
                file.get_tensor(stored.name),
                file.get_tensor(f"{stored.name}_scale"),
                x.shape[1],
            )
            back = form.dequantize(*given)
            assert torch.equal(back, plain.dequantize(*given))
            error += float(back.sub_(x).square_().sum())
            power += float(x.square().sum())
            times[2:] += [
                milliseconds(partial(f, *given), 3) for f in (form.dequantize, plain.dequantize)
            ]
    lines = [f"relative error {(error / (power or 1)) ** 0.5:.2%}"]
    for job, (ours, theirs) in zip(("convert", "dequantize"), times.reshape(2, 2), strict=True):
        ratio = f"{theirs / ours:.1f}x, " if ours else ""
        lines.append(
            f"  {job}: jittensor {ours:.0f} ms, PyTorch {theirs:.0f} ms, {ratio}same result"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the two new files go")
    parser.add_argument("--model", type=Path, help="a safetensors file (default: download GPT-2)")
    options = parser.parse_args()
    if options.model is None:
        from huggingface_hub import hf_hub_download

        options.model = Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    options.folder.mkdir(parents=True, exist_ok=True)
    stem = "gpt2" if any(x.is_conv1d for x in tensors(options.model)) else options.model.stem
    paths = {name: options.folder / f"{stem}-{name}.safetensors" for name in FORMATS}
    for name, form in FORMATS.items():
        convert(options.model, paths[name], form, form.quantize)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(f"Converted {options.model.stat().st_size / 1e6:.0f} MB in {peak / 1e6:.0f} MB of memory")
    for name, form in FORMATS.items():
        size = paths[name].stat().st_size / 1e6
        print(f"{paths[name]}: {size:.0f} MB, {compare(options.model, paths[name], form)}")


if __name__ == "__main__":
    main()
