"""Writes what type checkers and editors read, from the registry and the functions' annotations.

Run it after adding a public name or changing a signature: `python scripts/make_stubs.py`.
"""

import ast
import re
import textwrap
from pathlib import Path

import jittensor as jt
from jittensor import _annotations
from jittensor._ops import FUNCTIONS

PACKAGE = Path(jt.__file__).parent
NOTICE = "# Written by scripts/make_stubs.py. Do not edit.\n"

OVERLOADS = [
    ("object", "Out"),
    # With NumPy's first, Pyright would take an input of type `Any` for a NumPy array.
    ("Gives[Result]", "Result"),
    ("NumpyArray", "NDArray[Any]"),
    ("AnyArray", "Any"),
]
"""The type of the input and of the result, which is `out` or else of the input's kind."""

PATTERN_KEYWORDS = [
    "dtype: DTypeLike | int | None = None",
    "scale: Numbers | None = None",
    "bias: Numbers | None = None",
    "scale_dim: Axis | None = None",
    "**axis_lengths: SupportsIndex",
]
"""A pattern's function finds these among its axis lengths, where each name may be an axis too."""

IMPORTS = {
    "collections.abc": ["Iterable", "Mapping", "Sequence"],
    "typing": ["Any", "Literal", "SupportsFloat", "SupportsIndex", "Unpack", "overload"],
    "numpy.typing": ["NDArray"],
}


def definition(name):
    """Return a public function's node, and where each name in its file comes from."""
    module = ast.parse((PACKAGE / "_ops" / f"{name}.py").read_text(encoding="utf-8"))
    homes = {}
    for node in module.body:
        if isinstance(node, ast.ImportFrom):
            homes |= {alias.name: node.module for alias in node.names}
        elif isinstance(node, ast.ClassDef):
            homes[node.name] = f"jittensor._ops.{name}"
    return next(node for node in module.body if getattr(node, "name", "") == name), homes


def parameters(function):
    """Return each parameter as it is written, by its name, with "/" and "*" in their places."""
    spelled = re.split(r", (?![^\[]*\])", ast.unparse(function.args))
    found = {each.partition(":")[0]: each.replace("=", " = ", 1) for each in spelled}
    found.pop("**unknown", None)  # It is there only to word an error.
    for keywords in _annotations.Converted, _annotations.Scaled:
        if found.keys() >= keywords.__annotations__.keys():
            found = {name: found[name] for name in found if name not in keywords.__annotations__}
            if list(found)[-1] == "*":
                del found["*"]
            return found | {"**": f"**common: Unpack[{keywords.__name__}]"}
    return found


def signatures(function):
    own = parameters(function)
    first, takes_pattern = next(iter(own)), own.pop("**axis_lengths", None)
    if "out" not in own and not takes_pattern:
        yield written(function.name, own.values(), ast.unparse(function.returns))
        return
    for given, result in OVERLOADS:
        if first == "arrays":
            given = f"Sequence[{given}]"
        elif takes_pattern and result != "Out":
            given = f"Sequence[{given}] | {given}"
        no_out = f"out: {'int | None' if takes_pattern else 'None'} = None"
        typed = {first: f"{first}: {given}", "*": "*"}
        typed["out"] = "out: Out" if result == "Out" else no_out
        every = [*(own | typed).values(), *(PATTERN_KEYWORDS if takes_pattern else [])]
        yield "@overload\n" + written(function.name, every, result)


def written(name, parameters, result):
    line = f"def {name}({', '.join(parameters)}) -> {result}: ..."
    if len(line) <= 100:
        return line
    whole = " ".join(each.replace(" ", "~") + "," for each in parameters)
    lines = textwrap.indent(textwrap.fill(whole, 96, break_on_hyphens=False), "    ")
    return f"def {name}(\n{lines.replace('~', ' ')}\n) -> {result}: ..."


def function_types():
    homes = dict.fromkeys(vars(_annotations), "jittensor._annotations")
    bodies = []
    for name in sorted(FUNCTIONS):
        function, own_homes = definition(name)
        bodies.append("\n".join(signatures(function)))
        homes = own_homes | homes
    homes |= {name: module for module, names in IMPORTS.items() for name in names}
    body = "\n\n".join(bodies)
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    imports = sorted(f"from {homes[name]} import {name}\n" for name in used & homes.keys())
    return f"{NOTICE}{''.join(imports)}\n{body}\n"


def exports(homes):
    return "".join(f"from {home} import {name} as {name}\n" for name, home in sorted(homes.items()))


def files():
    """Return the text of each generated file, by its path."""
    homes = {name: home for home, names in jt._ON_DEMAND.items() for name in names}
    homes |= dict.fromkeys(FUNCTIONS, "jittensor._functions")
    homes["__version__"] = "jittensor._version"
    functions = exports({name: f"jittensor._ops.{name}" for name in FUNCTIONS})
    purpose = '"""Leads an editor from the overloads in the stub beside this to the docstrings."""'
    return {
        PACKAGE / "__init__.pyi": NOTICE
        + exports(homes | dict.fromkeys(("numpy", "weights"), "jittensor")),
        PACKAGE / "_functions.py": f"{NOTICE}{purpose}\n\n{functions}",
        PACKAGE / "_functions.pyi": function_types(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
