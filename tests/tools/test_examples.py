"""The example scripts, each of which checks its own results."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.tools.checkout import output_of, run_python, shared_model


def download(model, *files):
    pytest.importorskip("safetensors")
    hub = pytest.importorskip("huggingface_hub")
    try:
        for file in files:
            hub.hf_hub_download(model, file)
    except OSError as error:
        pytest.skip(f"the model hub cannot be reached: {error}")


@pytest.fixture(scope="module")
def _resnet18():
    download("timm/resnet18.a1_in1k", "model.safetensors")


@pytest.mark.slow
def test_decode():
    pytest.importorskip("torch")
    pytest.importorskip("tokenizers", "1")
    download("distilbert/distilgpt2", "model.safetensors", "tokenizer.json")
    printed = output_of("examples/decode.py", "Monday, Tuesday, Wednesday,", "--tokens", 3)
    # The days go on, so the model really ran and its cache was right.
    assert printed.count("Wednesday, Thursday, Friday', same tokens") == 2
    assert printed.count("moving data") == 2


@pytest.mark.slow
def test_vision_transformer():
    pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    printed = output_of("examples/vision_transformer.py", "--steps", 5, "--backend", "aot_eager")
    assert "same losses" in printed
    assert printed.count("same outputs") == 2


@pytest.mark.slow
def test_gpt2_weights(tmp_path):
    pytest.importorskip("torch")
    files, rng = pytest.importorskip("safetensors.numpy"), np.random.default_rng(0)
    shapes = {"wte.weight": (4201, 64), "h.0.mlp.c_fc.weight": (64, 200), "ln_f.bias": (64,)}
    model = tmp_path / "model.safetensors"
    files.save_file({name: rng.standard_normal(s, np.float32) for name, s in shapes.items()}, model)
    printed = output_of("examples/gpt2_weights.py", tmp_path, "--model", model)
    assert printed.count("same result") == 4
    float8, int4 = map(float, re.findall(r"relative error ([\d.]+)%", printed))
    assert 2 < float8 < 3 < int4 < 11
    written = files.load_file(tmp_path / "gpt2-int4.safetensors")
    assert written["h.0.mlp.c_fc.weight"].shape == (200, 32)


@pytest.mark.slow
def test_any_checkpoint_is_converted(tmp_path):
    torch, files = map(pytest.importorskip, ("torch", "safetensors.torch"))
    kept = {"steps": torch.tensor(7), "empty": torch.ones(0, 4), "norm": torch.ones(3).bfloat16()}
    files.save_file({"odd": torch.randn(130, 35).bfloat16(), **kept}, tmp_path / "any.safetensors")
    printed = output_of(
        "examples/gpt2_weights.py", tmp_path, "--model", tmp_path / "any.safetensors"
    )
    assert printed.count("same result") == 4
    written = files.load_file(tmp_path / "any-int4.safetensors")
    assert (written["odd"].shape, written["odd_scale"].shape) == ((130, 18), (130, 2))
    assert all(torch.equal(written[name], x) for name, x in kept.items())


def test_batches():
    pytest.importorskip("skimage")
    assert output_of("examples/batches.py", "--batches", 1).count("same result") == 2


@pytest.mark.parametrize(
    ("script", "package", "option", "jobs"),
    [
        ("audio.py", "wave", "--seconds=1", 1),
        ("volume.py", "nibabel", "--side=20", 1),
        ("jpegs.py", "skimage", "--images=1", 2),
    ],
)
def test_files_are_read_into_floats(script, package, option, jobs):
    pytest.importorskip(package)
    assert output_of(f"examples/{script}", option).count("same result") == jobs


def test_photograph():
    pytest.importorskip("skimage")
    assert output_of("examples/photograph.py").count("same result") == 2


@pytest.mark.usefixtures("_resnet18")
def test_resnet_weights():
    printed = output_of("examples/resnet_weights.py")
    assert "20 convolution weights" in printed
    assert printed.count("same result") == 3


@pytest.mark.slow
@pytest.mark.usefixtures("_resnet18")
def test_preprocess():
    pytest.importorskip("torch")
    pytest.importorskip("skimage")
    printed = output_of("examples/preprocess.py")
    assert "Same predictions" in printed
    assert "coffee: ImageNet class 967" in printed  # Espresso, so the model really ran.


@pytest.mark.parametrize(
    ("file", "weights"), [("pretrainedResnet.tflite", 9), ("person_detect.tflite", 28)]
)
def test_tflite_weights(file, weights):
    pytest.importorskip("tflite")
    printed = output_of("examples/tflite_weights.py", shared_model(file))
    assert f"\n{weights} weights wrapped without a copy" in printed
    assert printed.count("same result") == 2


@pytest.mark.parametrize(("length", "message"), [(2, "not a TensorFlow"), (5000, "cut or damaged")])
def test_a_cut_tflite_file_gets_a_message(length, message, tmp_path):
    pytest.importorskip("tflite")
    path = tmp_path / "cut.tflite"
    path.write_bytes(shared_model("person_detect.tflite").read_bytes()[:length])
    process = run_python("examples/tflite_weights.py", path)
    assert process.returncode == 1
    assert process.stderr.startswith(str(path))
    assert message in process.stderr


@pytest.mark.slow
def test_heat_solver():
    assert "same result" in output_of("examples/heat_solver.py", "--side", 100)


@pytest.mark.slow
def test_rechunk(tmp_path):
    pytest.importorskip("h5py"), pytest.importorskip("zarr")
    printed = output_of("examples/rechunk.py", tmp_path, "--days", 20, "--limit", "2MiB")
    assert printed.count("same result") == 2


def test_climate_differs_from_its_numpy_twin_only_in_the_import(monkeypatch, capsys, tmp_path):
    script = Path(__file__).parents[2] / "examples" / "climate.py"
    twin = tmp_path / "twin.py"
    twin.write_text(script.read_text().replace("import jittensor.numpy", "import numpy"))
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr("sys.argv", ["climate.py", "--years", "2"])
    for each in script, twin:
        runpy.run_path(str(each), run_name="__main__")
    ours, our_time, numpys, numpys_time = capsys.readouterr().out.splitlines()
    assert ours == numpys
    assert ours.startswith("warming 0.02 K")
    assert (our_time.split()[-1], numpys_time.split()[-1]) == ("jittensor.numpy", "numpy")
