"""What a type checker sees of the public functions."""

import ast
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import jittensor as jt
from jittensor import _annotations, _functions
from jittensor._ops import FUNCTIONS

PACKAGES = Path(jt.__file__).parents[1]
STUB = ast.parse(Path(_functions.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
COMMON = {"out", *_annotations.Converted.__annotations__}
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


def parameters(overload):
    """Return each parameter's kind and default, with a `TypedDict` of keywords written out."""
    args, empty, kind = overload.args, inspect.Parameter.empty, inspect.Parameter
    placed = [(each.arg, kind.POSITIONAL_ONLY) for each in args.posonlyargs]
    placed += [(each.arg, kind.POSITIONAL_OR_KEYWORD) for each in args.args]
    placed += [(each.arg, kind.KEYWORD_ONLY) for each in args.kwonlyargs]
    defaults = [None] * (len(args.posonlyargs + args.args) - len(args.defaults))
    defaults += args.defaults + args.kw_defaults
    found = {
        name: (place, empty if default is None else ast.literal_eval(default))
        for (name, place), default in zip(placed, defaults, strict=True)
    }
    if args.kwarg and args.kwarg.arg == "common":
        keywords = getattr(_annotations, args.kwarg.annotation.slice.id).__annotations__
        found |= dict.fromkeys(keywords, (kind.KEYWORD_ONLY, None))
    elif args.kwarg:
        assert found.keys() >= COMMON
        found = {name: each for name, each in found.items() if name not in COMMON}
        found[args.kwarg.arg] = kind.VAR_KEYWORD, empty
    return found


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_overload_has_the_real_signature(name):
    function = getattr(jt, name)
    assert getattr(_functions, name) is function
    real = {p.name: (p.kind, p.default) for p in inspect.signature(function).parameters.values()}
    overloads = [node for node in STUB.body if getattr(node, "name", None) == name]
    results = [ast.unparse(each.returns) for each in overloads]
    assert results == (
        ["AnyArray"] if name == "index_copy" else ["Out", "Result", "NDArray[Any]", "Any"]
    )
    for overload, result in zip(overloads, results, strict=True):
        found = parameters(overload)
        if result == "Out" and "out" in found:
            found["out"] = found["out"][0], None
        assert found == real
        assert [*found][: len(overload.args.args)] == [*real][: len(overload.args.args)]
