"""A compiled shuffle moves one run of cells: `shuffle(dst, src, cells, planes, stream)`.

`planes` lists the offset of each source plane, and then of each destination plane. The run has
at least one batch of cells. If it is streamed, every batch starts on a line.
"""

from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Routine, Value
from jittensor_kernels.cpu.families.narrow.shuffles import Shuffle
from jittensor_kernels.cpu.host import LANE, LINE, Host
from jittensor_kernels.cpu.simd.assemble import Place, assemble
from jittensor_kernels.cpu.tuning import BYTES_AHEAD, NEAR_AHEAD

FEW_PLANES = 4
"""More destination planes are prefetched less far, or their lines push each other out of L1."""


def build(host: Host, shuffle: Shuffle) -> Routine:
    per_batch = shuffle.batch // shuffle.grain
    src_step, dst_step = shuffle.step * shuffle.grain, len(shuffle.picks) * shuffle.grain

    def emit_run(
        builder: Builder, dst: Value, src: Value, cells: Value, planes: Value, stream: Value
    ) -> None:
        bases = [src] * shuffle.src_planes + [dst] * shuffle.dst_planes
        starts = [builder.add(base, emit.entry(builder, planes, n)) for n, base in enumerate(bases)]
        with emit.stepped_loop(builder, cells, per_batch) as cell:
            read, written = (builder.mul(cell, I64(step)) for step in (src_step, dst_step))
            sources = [builder.add(start, read) for start in starts[: shuffle.src_planes]]
            targets = [builder.add(start, written) for start in starts[shuffle.src_planes :]]
            for source in sources:
                for line in range(abs(shuffle.step) * shuffle.batch // LINE):
                    ahead = BYTES_AHEAD + line * LINE
                    emit.prefetch(builder, source, ahead if shuffle.step > 0 else -ahead)
            if _has_structure_accesses(host, shuffle):
                _emit_structures(builder, shuffle, sources, targets)
            else:
                _Batch(builder, host, shuffle).emit(sources, targets, stream)

    return Routine(emit_run, 5)


class _Batch:
    """Wide loads and constant shuffles. Each lane of a vector works on cells of its own."""

    def __init__(self, builder: Builder, host: Host, shuffle: Shuffle) -> None:
        self.builder, self.shuffle = builder, shuffle
        self.lane_bytes = min(host.shuffle_bytes(shuffle.grain), shuffle.batch)
        self.lanes = min(host.vector_bytes, shuffle.batch) // self.lane_bytes
        self.count = self.lane_bytes // shuffle.grain
        """Grains in a lane, which is also how many cells a lane works on."""

    def emit(self, sources: list[Value], targets: list[Value], stream: Value) -> None:
        builder, grain, picks = self.builder, self.shuffle.grain, len(self.shuffle.picks)
        # Stores come last and by plane, since a streamed line should be finished without a break.
        stores: list[tuple[int, int, Value]] = []
        for first in range(0, self.shuffle.batch // grain, self.count * self.lanes):
            for number, value in enumerate(assemble(builder, self._outputs(sources, first))):
                plane, part = divmod(number, picks)
                offset = first * picks * grain + part * self.lane_bytes
                stores += [(plane, offset + at, piece) for at, piece in self._pieces(value)]
        stores.sort(key=lambda store: store[:2])
        ahead = NEAR_AHEAD if len(targets) <= FEW_PLANES else 2 * LINE
        with builder.if_else(builder.icmp_signed("!=", stream, I64(0))) as branches:
            for branch, streams in zip(branches, (True, False), strict=True):
                with branch:
                    for target in () if streams else targets:
                        for line in range(0, picks * self.shuffle.batch, LINE):
                            emit.prefetch(builder, target, ahead + line)
                    for plane, offset, value in stores:
                        emit.store(builder, value, targets[plane], offset, streams)

    def _outputs(self, sources: list[Value], first: int) -> list[list[Place]]:
        """Load a vector's worth of cells, and say where each output's grains then are."""
        shuffle, count = self.shuffle, self.count
        wanted = [
            (plane, cell * shuffle.step + offset + shift)
            for shift in range(shuffle.dst_planes)
            for cell in range(first, first + count)
            for plane, offset in shuffle.picks
        ]
        found = [
            self._load(source, sorted({at for n, at in wanted if n == plane}))
            for plane, source in enumerate(sources)
        ]
        places = [found[plane][at] for plane, at in wanted]
        return [places[start : start + count] for start in range(0, len(places), count)]

    def _pieces(self, value: Value) -> list[tuple[int, Value]]:
        """Return the lanes of an output with their offsets, or all of it if they are neighbours."""
        cell_bytes = len(self.shuffle.picks) * self.shuffle.grain
        if len(self.shuffle.picks) == 1 or self.lanes == 1:
            return [(0, value)]
        return [
            (at * cell_bytes, emit.shuffle(self.builder, value, value, range(at, at + self.count)))
            for at in range(0, self.count * self.lanes, self.count)
        ]

    def _load(self, start: Value, grains: list[int]) -> dict[int, Place]:
        """Return the register and element of each grain. Nothing beyond the ends is read."""
        builder, grain, count = self.builder, self.shuffle.grain, self.count
        span = min(count, grains[-1] - grains[0] + 1)
        places: dict[int, Place] = {}
        for wanted in grains:
            if wanted in places:
                continue
            first = min(wanted, grains[-1] - span + 1)
            kind = emit.vector(grain, span * grain)
            offsets = [(first + n * count * self.shuffle.step) * grain for n in range(self.lanes)]
            lanes = [emit.load(builder, start, kind, offset) for offset in offsets]
            if span < count:
                widened = [*range(span), *[None] * (count - span)]
                lanes = [emit.shuffle(builder, lane, lane, widened) for lane in lanes]
            value = emit.join(builder, lanes)
            for element in range(span):
                places.setdefault(first + element, (value, element))
        return places


def _has_structure_accesses(host: Host, shuffle: Shuffle) -> bool:
    """Whether NEON's `ld3`, `st3` and their kin serve. They read the whole of every cell."""
    reach = max(shuffle.offsets) + shuffle.dst_planes
    return not host.is_x86 and reach == abs(shuffle.step) and max(reach, len(shuffle.picks)) <= 4


def _emit_structures(
    builder: Builder, shuffle: Shuffle, sources: list[Value], targets: list[Value]
) -> None:
    """Load each channel into a register of its own, and store the registers interleaved."""
    kind, channels = emit.vector(shuffle.grain, LANE), abs(shuffle.step)
    suffix = f"v{kind.count}i{8 * shuffle.grain}.p0"

    def load(address: Value, cell: int) -> list[Value]:
        lowest = cell if shuffle.step > 0 else cell + kind.count - 1
        offset = lowest * shuffle.step * shuffle.grain
        if channels == 1:
            values = [emit.load(builder, address, kind, offset)]
        else:
            name, result = f"llvm.aarch64.neon.ld{channels}.{suffix}", [kind] * channels
            start = emit.pointer(builder, address, kind, offset)
            loaded = emit.call(builder, name, ir.LiteralStructType(result), start)
            values = [builder.extract_value(loaded, number) for number in range(channels)]
        order = range(kind.count)[:: 1 if shuffle.step > 0 else -1]
        return [emit.shuffle(builder, value, value, order) for value in values]

    for cell in range(0, shuffle.batch // shuffle.grain, kind.count):
        planes = [load(source, cell) for source in sources]
        offset = cell * len(shuffle.picks) * shuffle.grain
        for shift, target in enumerate(targets):
            values = [planes[plane][at + shift] for plane, at in shuffle.picks]
            if len(values) == 1:
                emit.store(builder, values[0], target, offset)
            else:
                name = f"llvm.aarch64.neon.st{len(values)}.{suffix}"
                start = emit.pointer(builder, target, kind, offset)
                emit.call(builder, name, ir.VoidType(), *values, start)
