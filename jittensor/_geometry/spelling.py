"""Reads the ways in which runtimes spell a layout."""

import math
import re
import string

from jittensor._checks import MAX_RANK, brief

MAX_BLOCK = 2**16
"""The most that the blocks of one letter may multiply to."""
MAX_TILE = 2**24
"""The most that all the blocks of a layout may multiply to."""
_MAX_LENGTH = 8 * MAX_RANK

Axes = tuple[tuple[str, int], ...]
"""For each stored axis, its capital and its block size, which is 0 for the outer axis."""


def spell(axes: Axes) -> str:
    return "".join(f"{block}{letter.lower()}" if block else letter for letter, block in axes)


def parse(text: str) -> Axes:
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"layout {brief(text)} is too long: the highest rank is {MAX_RANK}")
    _refuse_ambiguous(text)
    usual = _usual_spelling(text)
    if not re.fullmatch(r"(?:[A-Za-z]|[1-9][0-9]*[a-z])+", usual):
        raise ValueError(
            f"cannot read layout {brief(text)}: write a capital for each axis, outermost first, "
            "and a size from 1 with a small letter for each block, as in 'NHWC' or 'NCHW16c'"
        )
    tokens = re.findall(r"([0-9]*)([A-Za-z])", usual)
    axes = tuple((letter.upper(), int(block or 0)) for block, letter in tokens)
    if fault := _fault(axes):
        raise ValueError(f"layout {brief(text)} {fault}")
    return axes


def _usual_spelling(text: str) -> str:
    if tensorrt := re.fullmatch(r"(CD?HW|D?HWC)([0-9]+)", text):
        return f"N{tensorrt[1]}{tensorrt[2]}c"
    if re.fullmatch(r"[A-Z]+(?:[a-z][0-9]+)+", text):  # Arm puts the size after the letter
        return re.sub(r"([a-z])([0-9]+)", r"\2\1", text)
    return text


def _refuse_ambiguous(text: str) -> None:
    if packed := re.fullmatch(r"NC([0-9]+)HW\1", text.upper()):
        choices = f"'NCHW{packed[1]}c' (batch outermost) or 'CNHW{packed[1]}c' (blocks outermost)"
    elif text.upper() == "NC1HWC0":
        choices = "'NCHW16c' or 'NCHW32c', whichever has the block size C0"
    elif _is_generic(text):
        choices = _named_choices(text)
    else:
        return
    raise ValueError(f"layout {brief(text)} is ambiguous: write {choices}")


def _is_generic(text: str) -> bool:
    """Recognise oneDNN's tags such as `acdb`, whose letters are positions and not names."""
    match = re.fullmatch(r"([A-Za-z]+)(?:[0-9]+[a-z])*", text)
    if not match or match[1].isupper():
        return False
    return "".join(sorted(match[1].lower())) == string.ascii_lowercase[: len(match[1])]


def _named_choices(text: str) -> str:
    def renamed(names: str) -> str:
        lower = text.lower().translate(str.maketrans(string.ascii_lowercase[: len(names)], names))
        return re.sub(r"^[a-z]+", lambda outer: outer[0].upper(), lower)

    rank = len(set(text.lower()) - set(string.digits))
    literal = f"{renamed('')!r} for axes that are named by these letters"
    if not 2 <= rank <= 5:
        return literal
    space = "dhw"[5 - rank :]
    return (
        f"{renamed('nc' + space)!r} for data, {renamed('oi' + space)!r} for weights, or {literal}"
    )


def _fault(axes: Axes) -> str | None:
    if len(axes) > MAX_RANK:
        return f"has {len(axes)} axes: the highest rank is {MAX_RANK}"
    blocks: dict[str, int] = {}
    for letter, block in axes:
        if not block and letter in blocks:
            return f"names axis {letter} twice: each letter names one axis"
        if block and letter not in blocks:
            return f"has a block of {letter} with no axis {letter} before it"
        blocks[letter] = blocks[letter] * block if block else 1
        if blocks[letter] > MAX_BLOCK:
            return f"has blocks of {brief(blocks[letter])} on {letter}: the limit is {MAX_BLOCK}"
    if math.prod(blocks.values()) > MAX_TILE:
        return f"has blocks that multiply to more than the limit of {MAX_TILE}"
    return None
