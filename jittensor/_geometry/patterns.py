"""Reads an einops pattern as a regrouping. einops parses each side, and we check the rest."""

import functools
import math
import re
from collections.abc import Hashable
from typing import Any

from jittensor._checks import Shape, brief, check_size, integer
from jittensor._geometry.regrouping import Regrouping, Side, regrouping
from jittensor._geometry.views import View
from jittensor_kernels.forks import loading


@functools.lru_cache(maxsize=256)
def axis_names(pattern: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", pattern))


def regrouped(
    x: View, pattern: str, lengths: dict[str, Any], repeats: bool = False
) -> tuple[View, Shape, Shape]:
    """Return what `Regrouping.apply` does, and the order of the factors.

    With `repeats`, the right side may have new axes.
    """
    try:
        own = _regrouping(pattern, x.ndim, repeats, *lengths)
        outcome = own.apply(x, lengths) or own.apply(x, _checked(x.shape, pattern, lengths))
    except ValueError as error:  # NumPy's own is for an empty array with huge factors.
        verb = "repeat" if repeats else "rearrange"
        raise ValueError(f"cannot {verb} shape {x.shape} by {_quoted(pattern)}: {error}") from None
    assert outcome
    return outcome[0], outcome[1], own.order


def _quoted(text: str) -> str:
    return repr(text) if len(text) <= 200 else f"{text[:200]!r}..."


@functools.lru_cache(maxsize=512)
def _regrouping(pattern: str, ndim: int, repeats: bool, *given: str) -> Regrouping:
    left, right = _sides(pattern, ndim)
    names = [name for group in left for name in group]
    kept = [name for group in right for name in group]
    # einops gives each number other than 1 an object of its own.
    numbers: dict[Any, int] = {n: n.value for n in (*names, *kept) if hasattr(n, "value")}
    if numbers.keys() - (kept if repeats else ()):
        side = " on the left" if repeats else ""
        raise ValueError(f"the only number that can stand for an axis{side} is 1")
    if lone := set(names) - set(kept) if repeats else set(names) ^ set(kept):
        raise ValueError(f"{brief(sorted(map(str, lone)))} must be on both sides or on neither")
    if missing := set(kept) - {*names, *given, *numbers}:
        raise ValueError(f"give the lengths of the new axes {brief(sorted(map(str, missing)))}")
    if unknown := sorted(set(given) - set(kept)):
        raise ValueError(f"it has no axis {brief(unknown[0])}")
    for group in left:
        if len(inferred := [name for name in group if name not in given]) > 1:
            raise ValueError(f"give the lengths of all but one of {brief(inferred)}")
    check_size((1,) * max(len(kept), len(right)), 1)
    return regrouping(left, right, given, numbers)


def _einops_parser() -> tuple[Any, str]:
    """Return einops's parser of one side, which is not public, and its name for an ellipsis."""
    with loading():
        import einops

        try:
            from einops.parsing import ParsedExpression

            sample = ParsedExpression("... 2")
            ellipsis, (number,) = sample.composition
            _ = number.value, sample.has_ellipsis, sample.has_ellipsis_parenthesized
        except (ImportError, AttributeError, NameError) as error:
            raise ImportError(
                f"rearrange and repeat read patterns with einops's parser, which has changed in "
                f"einops {einops.__version__}: upgrade jittensor, or install einops 0.8"
            ) from error
    return ParsedExpression, ellipsis


@functools.lru_cache(maxsize=512)
def _sides(pattern: str, ndim: int) -> tuple[Side, Side]:
    """Return both sides, with the ellipsis written out as numbered axes."""
    parse, ellipsis = _einops_parser()
    if pattern.count("->") != 1:
        raise ValueError("a pattern has one '->', as in 'h w c -> c h w'")
    try:
        left, right = map(parse, pattern.split("->"))
    except RuntimeError as error:  # The base of `EinopsError`.
        raise ValueError(str(error)[:200]) from None
    if left.has_ellipsis != right.has_ellipsis or left.has_ellipsis_parenthesized:
        raise ValueError("an ellipsis must be on both sides, and on the left outside parentheses")
    named = len(left.composition) - left.has_ellipsis
    if ndim < named or (ndim > named and not left.has_ellipsis):
        raise ValueError(f"its left side has {named} axes, not {ndim}")
    others = list(range(ndim - named))

    def written_out(composition: list[Any]) -> Side:
        groups: list[list[Hashable]] = []
        for group in composition:
            if group == ellipsis:
                groups += [[axis] for axis in others]
            else:
                groups.append(
                    [n for name in group for n in (others if name == ellipsis else [name])]
                )
        return groups

    return written_out(left.composition), written_out(right.composition)


def _checked(shape: Shape, pattern: str, lengths: dict[str, Any]) -> dict[str, int]:
    """Return the lengths as Python's integers, or say why they do not suit the shape."""
    known: dict[Any, int] = {
        name: integer(length, f"the length of axis {name:.200}") for name, length in lengths.items()
    }
    if any(length < 0 for length in known.values()):
        raise ValueError(f"lengths must be 0 or more, not {brief(known)}")
    for extent, group in zip(shape, _sides(pattern, len(shape))[0], strict=True):
        step = math.prod(known.get(name, 1) for name in group)
        if all(name in known for name in group):
            if extent != step:
                raise ValueError(f"an axis of length {extent} is given as {brief(step)}")
        elif not step:
            raise ValueError("beside a length of 0, no other can be inferred")
        elif extent % step:
            raise ValueError(
                f"an axis of length {extent} does not divide in chunks of {brief(step)}"
            )
    return known
