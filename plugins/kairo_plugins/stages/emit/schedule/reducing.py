"""The steps of a reduction: passes that each shorten the axis many times, until one value is left.

The chunks depend only on the shape, so reruns give the same bits, and errors grow as in a pairwise sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from kairo_plugins.stages.emit.kernel.folds import (
    FoldLayers,
    FoldNothing,
    FoldRows,
    Operation,
    Partials,
    Stack,
    Summands,
)
from kairo_plugins.stages.emit.kernel.work import Work
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.fusion import Reduction
from kairo_plugins.stages.emit.schedule.plan import Set, Step
from kairo_plugins.stages.emit.schedule.storage import Buffer, Storage
from kairo_tool.api import Size, primitives, size


class Folder(Protocol):
    layers: type[FoldLayers]

    def map(self, job: Work) -> Sequence[Step]: ...

    def chunk(self, is_delicate: bool) -> int:
        """The columns of a piece. A sum is delicate if its terms are as precise as its partial sums."""

    def fold_rows(self, job: FoldRows) -> Sequence[Step]: ...

    def fold_layers(self, job: FoldLayers) -> Sequence[Step]: ...


def reduction_steps(storage: Storage, reduction: Reduction, target: Folder) -> Sequence[Step]:
    return _Passes(storage, reduction, target).steps()


@dataclass
class _Passes:
    storage: Storage
    reduction: Reduction
    target: Folder

    def __post_init__(self) -> None:
        value = self.reduction.value
        (name, self.axis), (summand,) = value.attributes, value.operands
        self.operation = Operation(name, value.dtype)
        self.source = Summands(self.storage, self.reduction.kernel, isinstance(self.axis, str))
        self.along_rows = self.axis in ("all", len(summand.space) - 1)
        self.chunk = self.target.chunk(name == "sum" and summand.op != "cast")

        outer = self.source.outer
        if self.axis == "batch":
            self.stack = Stack(plan.GROUPS, 1, primitives.GROUP, size.multiply(*outer))
        elif self.along_rows:
            self.stack = Stack(
                plan.BATCH, 1 if self.axis == "all" else size.multiply(*outer), self.source.columns, 1
            )
        else:
            before, after = size.multiply(*outer[: self.axis]), size.multiply(*outer[self.axis + 1 :])
            self.stack = Stack(plan.BATCH, before, outer[self.axis], after)
        self.layer_size = 1 if self.along_rows else size.multiply(self.stack.after, self.source.columns)

        name = self.storage.fresh_name()
        self.count = f"{name}.count"
        self.result, self.partials = (
            Buffer(f"{name}.{x}", f"{name}.{x}_stride", value.dtype) for x in ("to", "from")
        )

    def steps(self) -> Sequence[Step]:
        count, first_pass = self._pass(self.source, self.stack)
        if count == 1:
            return [*self._aim(1, self.result), *first_pass]
        most = self.storage.in_any_segment(size.multiply(self.stack.before, count, self.layer_size))
        one, other = (self.storage.reserve(most, self.result.dtype, self.stack.instances) for _ in range(2))

        shape = [self.stack.before, self.count, *([] if self.along_rows else [self.layer_size])]
        partials = Partials(self.storage, self.partials, self.stack.instances, shape)
        fewer, later_pass = self._pass(
            partials, Stack(self.stack.instances, self.stack.before, self.count, 1)
        )
        free = size.select(size.equal(self.partials.address, one.address), other.address, one.address)
        body = [
            Set(self.partials.address, self.result.address),
            Set(str(self.partials.stride), one.stride),
            *self._aim(fewer, one, free),
            *later_pass,
            Set(self.count, fewer),
        ]
        unfinished = size.negate(size.equal(self.count, 1))
        return [
            Set(self.count, count),
            *self._aim(self.count, one),
            *first_pass,
            plan.While(unfinished, tuple(body)),
        ]

    def _pass(self, source: Summands | Partials, stack: Stack) -> tuple[Size, Sequence[Step]]:
        """How many partial results it leaves of each, and its steps."""
        is_first = source is self.source
        if self.along_rows:
            rows = FoldRows(self.storage, source, self.operation, self.chunk, self.result)
            joined = source.outer if is_first and self.axis == "all" else ()
            return size.multiply(rows.chunks, *joined), self.target.fold_rows(rows)
        when = size.less(0, stack.depth) if is_first else 1
        layers = self.target.layers(self.storage, source, self.operation, stack, self.result, when=when)
        steps = list(self.target.fold_layers(layers))
        if when != 1:
            count = size.multiply(stack.before, self.layer_size)
            empty = FoldNothing(
                self.storage, self.operation, stack, count, self.result, when=size.negate(when)
            )
            steps += self.target.map(empty)
        return layers.chunks, steps

    def _aim(self, count: Size, scratch: Buffer, address: Size | None = None) -> list[Set]:
        """The last pass writes to the value's own buffer."""
        value, is_last = self.reduction.value, size.equal(count, 1)
        home, earlier = self.storage.homes[value], self._earlier_segments()
        own = size.add(home.address, size.multiply(earlier, value.dtype.size))
        return [
            Set(self.result.address, size.select(is_last, own, address or scratch.address)),
            Set(str(self.result.stride), size.select(is_last, home.stride, scratch.stride)),
        ]

    def _earlier_segments(self) -> Size:
        """How many of the result's values they have stored in this call."""
        value = self.reduction.value
        if not (timing := self.storage.fusion.timings.get(value)):
            return 0
        window = self.storage.windows[timing]
        return size.multiply(
            size.subtract(window.first, window.origin), *self.storage.extents(value.space, None)
        )
