"""A chain that ends in an overlap-add, as one kernel from which no frame leaves.

A block makes a stretch of the sum. It takes the frames that reach into that a few at a time, and carries
what they add to later positions. Its first frames are also its neighbour's last. A map that alone
reads the sum takes it at once, apart from the segment's two ends.
"""

from kairo_plugins.kernels.fft.algorithm import Fourier
from kairo_plugins.kernels.fft.frames import OverlapAdds, ends_of
from kairo_plugins.kernels.fft.fused import Link
from kairo_plugins.kernels.fft.gpu_layout import Layout, padded
from kairo_plugins.kernels.fft.gpu_resident import Resident
from kairo_plugins.kernels.fft.lines import LineGroup, Lines
from kairo_tool.api import (
    BLOCK,
    I32,
    THREAD,
    Compute,
    GpuCosts,
    Group,
    Node,
    Point,
    Repeat,
    Schedule,
    Storage,
    Store,
    apply,
    bodies_in,
    constant,
    divided_in_32_bits,
    plan,
    primitives,
    size,
)

_OWN_A_SHARED = 8
"""A block has about so many frames for each one that it shares."""


def with_readers(storage: Storage, schedule: Schedule) -> dict[Node, Group]:
    """The overlap-adds that are read only by the map which follows them, at one distance."""
    fusion, found = storage.fusion, {}
    for chain, own, reader in zip(schedule, schedule[1:], schedule[2:], strict=False):
        if isinstance(chain, Repeat) or isinstance(own, Repeat) or isinstance(reader, Repeat):
            continue
        total = own.anchor
        if total is None or not total.is_a(primitives.OverlapAdd) or not reader.is_plain:
            continue
        (body,), users = reader.bodies, [v for v in storage.program.nodes if total in v.operands]
        is_tick = len(users) == 1 and users[0].is_a(primitives.Tick) and len(body.space) == 1
        readers = [b for b in bodies_in(fusion.schedule) if any(v is total for v, _ in fusion.reads(b))]
        is_next = chain.bodies and total.operands[0] in chain.bodies[-1].stored
        if is_tick and is_next and readers == [body] and body.timing and not body.in_place:
            domain = fusion.domain(total)
            is_alike = reader.domain._replace(timing=None) == domain._replace(timing=None)
            if is_alike and domain.timing and domain.timing.rate == body.timing.rate:
                found[total] = reader
    return found


def layout_for(fourier: Fourier, costs: GpuCosts, chain: Lines, total: Node) -> Layout | None:
    """None unless the frames are real lines that fit, and the chain stores nothing else."""
    if not all(isinstance(link, Link) and len(link.body.stored) == 1 for link in chain.phases):
        return None
    carried = chain.overlap * primitives.OverlapAdd.of(total).hop * total.dtype.size
    layout = Layout.of(fourier, chain, costs, carried)
    return layout if layout and layout.serves == 1 and chain.transforms[-1].kind == "to_real" else None


class Stretches:
    """Positions are counted in hops: in rows of `hop` columns, at each of which a frame starts."""

    def __init__(self, resident: Resident, total: Node, reader: Group | None) -> None:
        self.resident, self.code, self.storage = resident, resident.code, resident.emitter.storage
        self.ends, last_link = ends_of(self.storage, total), resident.chain.phases[-1]
        assert isinstance(resident.layout.slots, int)
        self.sum, self.slots, self.halo = self.ends[0], resident.layout.slots, resident.chain.overlap - 1
        self.carried = self.code.array(total.dtype, max(self.halo, 1) * self.sum.hop)
        kernel = self.storage.fusion.kernels.of(total)
        assert isinstance(kernel, OverlapAdds) and isinstance(last_link, Link)
        kernel.finished.add(total)
        last_link.adds = False

        positions, ring = self.sum.positions, self.storage.rings.get(total)
        self.plain_first = size.add(positions.first, self.sum.length)
        self.plain_last = size.minimum(
            size.subtract(positions.last, ring.length if ring else 1), self.ends[1].first
        )
        """Between these, a position is complete and as it should be, and no later segment reads it."""
        self.reader = reader and Compute(self.storage, reader.bodies[0])
        if self.reader:
            self.tick = next(value for value in self.reader.nodes if total in value.operands)
            self.shift = primitives.Tick.of(self.tick).offset
            first, last = (size.add(bound, self.shift) for bound in (self.reader.first, self.reader.last))
            self.plain_first = size.minimum(size.maximum(self.plain_first, first), last)
            self.plain_last = size.maximum(size.minimum(self.plain_last, last), self.plain_first)

    def steps(self) -> list[plan.Step]:
        steps = [self._launch()]
        if reader := self.reader:
            before, after = (Compute(self.storage, reader.body) for _ in range(2))
            before.last, after.first = (
                size.subtract(x, self.shift) for x in (self.plain_first, self.plain_last)
            )
            steps += (step for end in (before, after) for step in self.resident.emitter.map(end))
        return steps

    def _launch(self) -> plan.Step:
        code, frames, positions, hop = (
            self.code,
            self.resident.chain.phases[0],
            self.sum.positions,
            self.sum.hop,
        )
        rows = max(-(-_OWN_A_SHARED * self.halo // self.slots), 1) * self.slots - self.halo
        top = size.floor_divide(positions.first, hop)
        bottom = size.ceil_divide(size.add(positions.last, self.sum.length), hop)
        stretches = size.ceil_divide(size.subtract(bottom, top), rows)
        self.instance, number = divided_in_32_bits(BLOCK, code.size(stretches))
        self.own_top = code.size(top) + number * rows

        oldest, count, name = code.size(frames.top), code.size(frames.outer[0]), self.storage.fresh_name()
        stop = apply("min", self.own_top + rows, code.size(bottom))
        with code.loop(self.own_top - self.halo, stop, self.slots, unroll=1) as start:
            first, last = apply("max", start, oldest), apply("min", start + self.slots, oldest + count)
            code.bound |= {
                f"{name}.first": self.instance * count + (first - oldest),
                f"{name}.count": last - first,
            }
            with code.when(first < last):
                self.resident.run(LineGroup(f"{name}.first", f"{name}.count"))
            code.barrier()
            self._add_up(start, first, last)
            code.barrier()
        blocks = size.multiply(plan.BATCH, stretches)
        return self.resident.emitter.launch(code, "overlap_add", blocks, self.resident.layout.threads)

    def _add_up(self, start: Node, first: Node, last: Node) -> None:
        """The frames from `first` to `last` are in the slots."""
        code, hop, threads = self.code, self.sum.hop, self.resident.layout.threads

        def row_sum(k: Node, column: Node) -> Node:
            total, newest = code.variable(constant(0, self.carried.dtype)), (start - first + k).cast(I32)
            with code.when((k < self.halo) & (start > self.own_top - self.halo)):
                code.assign([total], [code.load(self.carried, k * hop + column)])
            count, layout = (last - first).cast(I32), self.resident.layout
            # Where the gaps of a slot fall alike in all rows, the frames lie a constant apart.
            apart = code.size(size.subtract(layout.pitch, size.multiply(2, padded(hop // 2))))
            with code.loop(-self.halo, 1, unroll=min(self.halo + 1, 8)) as back:
                slot, word = newest + back.cast(I32), column - back * hop
                is_there = (
                    (slot >= 0) & (slot < count) & (word < self.sum.length if self.sum.length % hop else True)
                )
                even = layout.offset(code, newest, column) + back * apart
                with code.when(is_there):
                    term = code.load(
                        self.resident.buffer, layout.offset(code, slot, word) if hop % 32 else even
                    )
                    code.assign([total], [total + term])
            return total

        skipped = apply("max", self.own_top - start, 0)
        with code.loop(skipped * hop + THREAD, self.slots * hop, threads) as number:
            total = row_sum(*divided_in_32_bits(number, code.size(hop)))
            position = start * hop + number
            with code.when(
                (position >= code.size(self.plain_first)) & (position < code.size(self.plain_last))
            ):
                self._pass_on(position, total)
            with code.otherwise():
                self._finish(Point(self.storage, code, self.instance, [position]), total)
        code.barrier()
        with code.loop(THREAD, hop, threads) as column, code.loop(0, self.halo, unroll=1) as k:
            code.store(Store(self.carried, k * hop + column, (row_sum(k + self.slots, column),)))

    def _pass_on(self, position: Node, total: Node) -> None:
        if self.reader:
            point = self.reader.point(self.code, self.instance, position - self.shift)
            self.code.store(*self.reader.stores(point, {self.tick: total}))
        else:
            point = Point(self.storage, self.code, self.instance, [position])
            self.code.store(Store(self.sum.home, self.sum.offset(point), (total,)))

    def _finish(self, point: Point, total: Node) -> None:
        """Near the segment's ends: adds what earlier ones began, and rescales."""
        code, own, (position,) = self.code, self.sum, point.coordinates
        origin, first, last = map(code.size, (own.positions.origin, own.positions.first, own.positions.last))
        with code.when((position >= first) & (position < last + own.length)):
            with code.when(position < first + own.length):
                in_tail = point.start(own.tail) + (position - origin)
                begun = code.load_either(first.equal(origin), own.tail, in_tail, own.home, own.offset(point))
                code.assign([total], [total + begun])
            for end in self.ends:
                with code.when((position >= code.size(end.first)) & (position < code.size(end.last))):
                    code.assign([total], [end.rescaled(point, total)])
            code.store(Store(own.home, own.offset(point), (total,)))
