"""What a type checker sees of the public functions."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import jittensor as jt

PACKAGES = Path(jt.__file__).parents[1]
UNUSED = "dask", "numba", "cupy", "cuda", "sympy", "torch._inductor", "torch._dynamo"


def check(name, unread, folder):
    """To mypy, a library that it does not read is the same as one that is not installed."""
    pytest.importorskip("mypy")
    (folder / "mypy.ini").write_text(
        "[mypy]\nstrict = True\nfollow_imports = silent\n"
        f"[mypy-{','.join(f'{each}.*' for each in unread)}]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    code = folder / name
    code.write_bytes(Path(__file__).with_name(name).read_bytes())
    # From the path, mypy takes a package as it takes an installed one: only with `py.typed`.
    path = os.pathsep.join([str(PACKAGES), str(PACKAGES / "kernels")])
    run = subprocess.run(
        [sys.executable, "-m", "mypy", name],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_user_code_without_optional_libraries(tmp_path):
    check("with_numpy.py", ("torch", "jax", *UNUSED), tmp_path)


@pytest.mark.slow
def test_user_code_with_pytorch_and_jax(tmp_path):
    pytest.importorskip("torch"), pytest.importorskip("jax")
    check("with_pytorch.py", UNUSED, tmp_path)


def test_the_stubs_are_current():
    maker = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "make_stubs.py"))
    for path, text in maker["files"]().items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/make_stubs.py"
