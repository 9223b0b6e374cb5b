"""The example scripts, each of which checks its own results."""

import pytest

from tests.tools.checkout import output_of, run_python, shared_model


@pytest.fixture(scope="module")
def _resnet18():
    pytest.importorskip("safetensors")
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the model hub cannot be reached: {error}")


def test_photograph():
    pytest.importorskip("skimage")
    assert output_of("examples/photograph.py").count("same result") == 2


@pytest.mark.usefixtures("_resnet18")
def test_resnet_weights():
    printed = output_of("examples/resnet_weights.py")
    assert "20 convolution weights" in printed
    assert printed.count("same result") == 3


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
