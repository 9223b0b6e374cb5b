"""Writes docs/api.md from the docstrings. Run it after changing one: `python docs/make_api.py`."""

import inspect
import operator
import re
from collections.abc import Sequence
from pathlib import Path

import jittensor as jt
from jittensor._ops import LOW_PRECISION, MOVES

PAGE = Path(__file__).with_name("api.md")
GROUPS = {
    "Functions": " ".join(MOVES),
    "Low precision": " ".join(LOW_PRECISION),
    "Formats of weights": " ".join(f"weights.{name}" for name in jt.weights.__all__),
    "Your own function": "elementwise",
    "Tensors": "Tensor empty zeros from_buffer from_dlpack",
    "Layouts": "Layout",
    "Plans": "plan Plan Spec",
    "FlatBuffers and sequences": "VectorView",
    "Settings and errors": (
        "devices get_num_threads set_num_threads get_memory_limit set_memory_limit warmup "
        "DeviceError"
    ),
}


def signature(thing):
    if thing in (jt.Plan, jt.DeviceError) or not callable(thing):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    shown = [p for p in parameters if p.name not in ("self", "unknown")]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in shown]))


def prose(thing):
    """Return a NumPy-style docstring as Markdown."""
    summary, *sections = re.split(r"\n(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing))
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```python\n{body.strip()}\n\n```")
            continue
        entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", body.strip())]
        label = "" if title == "Parameters" else f"{title} "
        lines = [
            f"- {label}`{head.partition(' : ')[0]}`: {' '.join(text.split())}"
            for head, _, text in entries
            if text
        ]
        parts.append("\n".join(lines))
    return (
        "\n\n".join(filter(None, parts))
        .replace("```", "\0")
        .replace("``", "`")
        .replace("\0", "```")
    )


def entry(name):
    thing = operator.attrgetter(name)(jt)
    yield f"### {name}\n\n`jt.{name}{signature(thing)}`\n\n{prose(thing)}"
    if inspect.isclass(thing) and thing is not jt.DeviceError:
        for member, value in inspect.getmembers(thing):
            if not member.startswith("_") and not hasattr(Sequence, member):
                yield f"**`{name}.{member}{signature(value)}`** {prose(value)}"


def page():
    parts = ["# API reference\n\nMade from the docstrings by `docs/make_api.py`."]
    parts.append("```python\n>>> import numpy as np\n>>> import jittensor as jt\n\n```")
    for title, names in GROUPS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts += entry(name)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
