"""Conversions that no one move can make, as a call for each member of the items.

A member is a half of a complex number, or a field of a record. Each call has the same source, with
every array in it narrowed to that member, so it serves every operation and device.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jittensor._arrays.streams import Queue
from jittensor._dtypes import DType
from jittensor._geometry.views import View, broadcast
from jittensor_kernels.conversions import conversion_for, part_of
from jittensor_kernels.structs import Role, SourceForm

_BLOCK_BYTES = 1 << 20
"""So much of the result stays in cache from its first member to its last."""


class Member(NamedTuple):
    dtype: DType
    offset: int

    def of(self, x: View) -> View:
        return x.getfield(self.dtype, self.offset)


Field = tuple[Member, Member]
"""What is read, and what is written."""


class Pass(NamedTuple):
    """The call that writes one member of the result."""

    written: Member
    read: dict[DType, Member | None]
    """For each dtype among the inputs. None is the imaginary part of a real number."""
    is_imaginary: bool = False


def run_by_members(
    run: Callable[..., Any], source: Any, dst: View, table: Any, queue: Any = None
) -> View:
    """Fill `dst`, which overlaps no input. `run` is `entry.run`, or what follows its refusals."""
    dtypes = tuple({x.dtype: None for x in _inputs(source)})
    passes = _passes(dtypes, dst.dtype, table is not None, bool(table and table[0][..., 1].any()))
    zero = None if all(passes[-1].read.values()) else _zero(run, passes[-1].written.dtype, queue)
    may_cut = len(passes) > 1 and not queue and (table is None or table[1] is None)
    for block, part in _blocks(source, dst) if may_cut else [(source, dst)]:
        for each in passes:
            own = _narrowed(block, part, each, zero)
            scaling = table and _scaling(table, part, each)
            run(own, part.shape, None, each.written.of(part), scaling, None, queue, True)
    return dst


def has_gaps(dtype: DType) -> bool:
    """Say whether a record has bytes that belong to no field, or fields that are out of order."""
    if not (dtype.names and dtype.fields):
        return False
    end = 0
    for field, offset, *_ in map(dtype.fields.__getitem__, dtype.names):
        if offset != end or has_gaps(field.base):
            return True
        end += field.itemsize
    return end != dtype.itemsize


def _inputs(source: Any) -> tuple[View, ...]:
    given = source[1] if isinstance(source, tuple) else source
    return given if isinstance(given, tuple) else (given,)


@functools.lru_cache(maxsize=256)
def _passes(sources: tuple[DType, ...], dst: DType, scaled: bool, biased: bool) -> list[Pass]:
    for src in sources:  # The entry point stopped at the first that goes by members.
        conversion_for(src, dst, 2 * scaled)
    if dst.names:
        lists = [_fields(src, dst, 0, 0) for src in sources]
        if len(sources) == 1:
            lists = [_swaps_merged(lists[0])]
        return [
            Pass(row[0][1], {src: read for src, (read, _) in zip(sources, row, strict=True)})
            for row in zip(*lists, strict=True)
        ]
    halves = {each: _halves(each) for each in sources}
    real, imaginary = _halves(dst)
    if not biased and all(second for _, second in halves.values()):
        return [Pass(_vector(real, 2), {src: _vector(halves[src][0], 2) for src in sources})]
    assert imaginary is not None
    return [
        Pass(real, {src: halves[src][0] for src in sources}),
        Pass(imaginary, {src: halves[src][1] for src in sources}, is_imaginary=True),
    ]


def _halves(dtype: DType) -> tuple[Member, Member | None]:
    part = part_of(dtype)
    return Member(part, 0), None if part == dtype else Member(part, part.itemsize)


def _vector(first: Member, count: int) -> Member:
    """Return neighbouring numbers as one member, which the entry point converts in one move."""
    if count == 1:
        return first
    return first._replace(dtype=np.dtype([("numbers", first.dtype, (count,))]))


def _fields(src: DType, dst: DType, read: int, written: int) -> Iterator[Field]:
    """Yield the fields of a record at any depth, whose offsets start from those given."""
    count = math.prod(dst.shape)
    if not dst.itemsize:
        return
    if not dst.base.names:
        yield _vector(Member(src.base, read), count), _vector(Member(dst.base, written), count)
        return
    own: Any = src.base.fields
    wanted: Any = dst.base.fields
    for number in range(count):
        for name in dst.base.names:
            yield from _fields(
                own[name][0],
                wanted[name][0],
                read + number * src.base.itemsize + own[name][1],
                written + number * dst.base.itemsize + wanted[name][1],
            )


def _swaps_merged(fields: Iterable[Field]) -> Iterator[Field]:
    """Neighbouring numbers of one width that only change their byte order go together."""
    runs: list[list[Field]] = []
    for field in fields:
        read, written = field
        width = read.dtype.itemsize
        if read.dtype.kind in "iuf" and width in (2, 4, 8) and _only_swaps(field):
            read, written = (
                Member(np.dtype(f"{order}u{width}"), each.offset)
                for order, each in zip("<>", field, strict=True)
            )
        is_plain = _only_swaps(field) and not read.dtype.names
        if runs and is_plain and all(map(_follows, (read, written), runs[-1][-1])):
            runs[-1].append((read, written))
        else:
            runs.append([(read, written)])
    for (read, written), *others in runs:
        yield _vector(read, 1 + len(others)), _vector(written, 1 + len(others))


def _only_swaps(field: Field) -> bool:
    return bool(field[0].dtype.newbyteorder() == field[1].dtype)


def _follows(member: Member, other: Member) -> bool:
    return member == (other.dtype, other.offset + other.dtype.itemsize)


def _zero(run: Callable[..., Any], dtype: DType, queue: Any) -> View:
    """Return a zero that can be an input, which for a GPU has to be in its memory."""
    zero = np.zeros((), dtype)
    if not isinstance(queue, Queue):
        return zero
    filling = SourceForm.PIECES, (zero,), lambda dst: [(Role.CONSTANT, zero, dst)]
    return run(filling, (), None, None, None, queue.temporary, queue, True)  # type: ignore[no-any-return]


def _blocks(source: Any, dst: View) -> list[tuple[Any, View]]:
    """Cut a plain copy along its first axis, if that is the outermost on both sides."""
    if dst.nbytes <= _BLOCK_BYTES or getattr(source, "shape", None) != dst.shape or not dst.ndim:
        return [(source, dst)]
    if any(abs(x.strides[0]) < max(map(abs, x.strides)) for x in (source, dst)):
        return [(source, dst)]
    rows = max(_BLOCK_BYTES * len(dst) // dst.nbytes, 1)
    return [(source[at : at + rows], dst[at : at + rows]) for at in range(0, len(dst), rows)]


def _narrowed(source: Any, dst: View, each: Pass, zero: Any) -> Any:
    """Return a source with one member of each array. Its functions still see the whole `dst`."""

    def read(x: View) -> View:
        member = each.read[x.dtype]
        return broadcast(zero, x.shape) if member is None else member.of(x)

    def narrowed_piece(role: int, x: View, part: View, *_: Any) -> tuple[int, View, View]:
        if role == Role.QUANTIZED:
            raise TypeError(f"cannot convert quantized values to {dst.dtype}")
        return role, read(x) if role == Role.INPUT else each.written.of(x), each.written.of(part)

    if not isinstance(source, tuple):
        return read(source)
    form, given, *rest = source
    if form == SourceForm.PUT:
        rest[-1] = each.written.of(rest[-1])
    elif form == SourceForm.PIECES:
        rest[0] = lambda _: [narrowed_piece(*piece) for piece in source[2](dst)]
    elif form in (SourceForm.RAGGED, SourceForm.PADDED):
        rest[2] = lambda value, _: each.written.of(source[4](value, dst))
    return form, tuple(map(read, given)) if isinstance(given, tuple) else read(given), *rest


def _scaling(table: Any, dst: View, each: Pass) -> Any:
    """The bias is real, so an imaginary part is only scaled."""
    pairs, index, origin = table
    if each.is_imaginary:
        if not any(each.read.values()):
            return None
        pairs = pairs.copy()
        pairs[..., 1] = -0.0
    if isinstance(index, tuple) and index[0] == SourceForm.PIECES:
        index = *index[:2], lambda _: table[1][2](dst)
    return pairs, index, origin
