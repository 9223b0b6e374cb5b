"""PyTorch's private names stay in one module, and a release that lacks one still takes calls."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import jittensor as jt
from jittensor._interop.torch import private

SOURCE = Path(private.__file__).read_text(encoding="utf-8")
NAMES = [
    *re.findall(r'_found\("([\w.]+):([\w.]+)"\)', SOURCE),
    *re.findall(r'_variable\("([\w.]+)", "(\w+)"\)', SOURCE),
]

WITHOUT_EACH = """
import os, pkgutil, sys, traceback, warnings
import numpy as np, torch, jittensor as jt
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

def hide(module, name):
    "Only we miss the name, as if a release had renamed it."
    find = pkgutil.resolve_name
    def resolve(path):
        if path in (f"{module}:{name}", module):
            raise AttributeError(name)
        return find(path)
    pkgutil.resolve_name = resolve

def check():
    x, flip = torch.arange(6.0).reshape(2, 3), lambda x: jt.flip(x, 0)
    assert jt.permute(x, (1, 0)).equal(x.T)
    assert jt.copy(np.ones((2, 3), "f4"), out=torch.empty(2, 3)).all()
    assert jt.Tensor(x).numpy().tolist() == x.tolist()
    assert torch.vmap(flip)(x).equal(x.flip(1))
    for trace in torch.jit.trace, lambda f, x: make_fx(f)(x):
        assert trace(flip, x * 0)(x).equal(x.flip(0))
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(flip(forward_ad.make_dual(x, x))).tangent.equal(x.flip(0))
    flip(y := x.clone().requires_grad_()).backward(x)
    assert y.grad.equal(x.flip(0))
    if "_dynamo." in module:
        try:
            torch.compile(flip, backend="eager")(x)
        except Exception as error:
            assert "needs a release from" in str(error)
        else:
            raise AssertionError("it compiled")

warnings.simplefilter("ignore")
# Load what every child needs, but for our part that reads the names.
jt.permute(np.ones((2, 3), "f4"), (1, 0)), make_fx(torch.vmap(torch.neg))(torch.ones(1))
torch.compile(lambda x: -x, backend="eager")(torch.ones(1))
with forward_ad.dual_level():
    forward_ad.make_dual(torch.ones(1), torch.ones(1))
for module, name in eval(sys.argv[1]):
    if not (child := os.fork()):
        try:
            hide(module, name), check()
        except BaseException:
            print(name, traceback.format_exc(), flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, name
"""


def test_no_other_module_names_a_private_part_of_pytorch():
    found = []
    for path in Path(jt.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute | ast.Import | ast.ImportFrom):
                text = re.sub(r"^(from|import) ", "", ast.unparse(node))
                if re.match(r"(torch|forward_ad)\b.*[. ]_[^_]", text) and path.stem != "private":
                    found.append(f"{path.name}: {text}")
    assert found == []


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_calls_work_without_each_private_name():
    assert len(NAMES) > 10
    script = f"import sys; sys.path[:0] = {sys.path!r}" + WITHOUT_EACH
    assert subprocess.check_output([sys.executable, "-c", script, repr(NAMES)], text=True) == ""


@pytest.mark.parametrize(
    "write",
    [
        lambda x: jt.copy(torch.ones(2), out=x),
        lambda x: jt.copy(np.ones(2, "f4"), out=x),
        lambda x: jt.index_copy(x, 0, [0], 1),
        lambda x: jt.Tensor(x).__setitem__(0, 1),
        lambda x: torch.func.functionalize(lambda y: jt.copy(y, out=x))(torch.ones(2)),
    ],
)
def test_an_inference_tensor_is_not_written_outside_its_mode(write):
    with torch.inference_mode():
        x = torch.zeros(2)
    with pytest.raises(RuntimeError, match="inference mode"):
        write(x)
    assert not x.any()
    with torch.inference_mode():
        assert jt.copy(torch.ones(2), out=x).all()


@pytest.mark.parametrize(
    ("raised", "caught"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), (torch.OutOfMemoryError, MemoryError)),
        (RuntimeError("CUDA error: an illegal memory access"), ()),
    ],
)
def test_only_a_lack_of_memory_is_a_memory_error(raised, caught, monkeypatch):
    def fail(*args, **kwargs):
        raise raised

    monkeypatch.setattr(torch, "empty_strided", fail)
    with pytest.raises(RuntimeError, match=str(raised)) as found:
        jt.copy(torch.ones(2, 2), dim_order=(1, 0))
    assert all(isinstance(found.value, each) for each in caught)
    assert caught or found.value is raised
