"""Where each stored value lives."""

import itertools
import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace

from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.chains import LINE_SINKS
from kairo_plugins.stages.emit.schedule.fusion import (
    GATHERS,
    IN_MEMORY,
    MADE_BY_STEPS,
    SINKS,
    Chain,
    Fusion,
    Kernel,
    Product,
    Reduction,
    Repeat,
    Scatter,
    Schedule,
)
from kairo_plugins.stages.emit.schedule.plan import BATCH, Plan, Set
from kairo_plugins.stages.emit.schedule.timing import Timing, history
from kairo_tool.api import BOOL, I32, CompileError, DType, Node, Size, Space, size, sizes_of, walk

ROW_ALIGNMENT = 16
"""Elements. Each instance's scratch starts on a cache line."""


@dataclass(frozen=True)
class Window:
    """The plan's variables for the positions of all streams of one timing."""

    timing: Timing
    name: str

    @property
    def origin(self) -> str:
        """The call's first position, which is the first in each buffer. A counter."""
        return f"{self.name}.origin"

    @property
    def end(self) -> str:
        """One past the call's last."""
        return f"{self.name}.end"

    @property
    def first(self) -> str:
        """The same two for the segment."""
        return f"{self.name}.first"

    @property
    def last(self) -> str:
        return f"{self.name}.last"

    @property
    def available(self) -> Size:
        """How far the streams go in this call, or where they ended."""
        return size.select(plan.FINAL, self.timing.end, self.end)


@dataclass(frozen=True)
class Buffer:
    address: str
    stride: Size
    """Elements from one instance to the next."""
    dtype: DType
    width: int = 1
    """The real numbers in an element."""


@dataclass(frozen=True)
class Ring:
    """A stream's last samples before the call: position `p` is at `p % length`. They may be frames."""

    buffer: Buffer
    length: int


@dataclass
class Storage:
    fusion: Fusion
    plan: Plan
    windows: dict[Timing, Window] = field(default_factory=dict)
    homes: dict[Node, Buffer] = field(default_factory=dict)
    rings: dict[Node, Ring] = field(default_factory=dict)
    slots: dict[Node, tuple[Buffer, int]] = field(default_factory=dict)
    """For each state, ramp and count of toggles, a buffer and the row of instances in it."""
    tables: dict[str, bytes] = field(default_factory=dict)
    """The constants that kernels read, in the layout that they read them in."""
    tails: dict[Node, Buffer] = field(default_factory=dict)
    """For each overlap-add, the sums that earlier calls began beyond their end."""
    names: Iterator[int] = field(default_factory=itertools.count)
    by_groups: bool = False
    """Whether the work that is being planned has a row for each group of the batch, and not each instance."""

    def __post_init__(self) -> None:
        fusion = self.fusion
        self.nodes = list(fusion.program.nodes())
        self._prepared: dict[Size, str] = {}
        for value in self.nodes:
            if timing := fusion.timings.get(value):
                self.windows.setdefault(timing, Window(timing, f"$clock{len(self.windows)}"))
        self._place_given()
        self._merge_copies()
        scattered = {value.operands[0]: value for value in self.nodes if value.op == "scatter"}
        for value in self.nodes:
            needs_home = (value in fusion.stored or value.op in MADE_BY_STEPS) and value.op not in LINE_SINKS
            if needs_home and value not in self.homes and value not in scattered:
                self.homes[value] = self.scratch(value)
        self.homes |= {start: self.homes[value] for start, value in scattered.items()}
        for value in self.nodes:
            if self._is_readable_as(value):
                self.homes[value] = self.homes[value.operands[0]]
        self._place_state()

    def window(self, value: Node) -> Window:
        return self.windows[self.fusion.timings[value]]

    def extents(self, space: Space, timing: Timing | None) -> tuple[Size, ...]:
        """Of a buffer, in this call."""
        if timing:
            return (size.subtract(self.windows[timing].end, self.windows[timing].origin), *sizes_of(space))
        return sizes_of(space)

    def in_any_segment(self, count: Size) -> Size:
        """A bound on a count that grows with the segment."""
        whole_call: dict[Size, Size] = {}
        for window in self.windows.values():
            whole_call |= {window.first: window.origin, window.last: window.end}
        return size.substitute(count, whole_call)

    def scratch(self, like: Node) -> Buffer:
        """A buffer for one call, with room for `like`."""
        count = size.multiply(*self.extents(like.space, self.fusion.timings.get(like)))
        if like.op == "overlap_add":
            count = size.add(count, like.attributes[1])
        return self.reserve(count, _stored_dtype(like), self.instances_of(like))

    def instances_of(self, value: Node) -> Size:
        return plan.GROUPS if value in self.fusion.reduced else plan.INSTANCES

    def reserve(self, count: Size, dtype: DType, instances: Size = BATCH) -> Buffer:
        """A buffer for one call, with `count` elements for each instance."""
        padded = 1 if count == 1 else size.multiply(size.ceil_divide(count, ROW_ALIGNMENT), ROW_ALIGNMENT)
        name = f"$scratch{next(self.names)}"
        self.plan.prepare += [
            Set(f"{name}.stride", padded),
            plan.Allocate(name, size.multiply(instances, f"{name}.stride", dtype.size)),
        ]
        return Buffer(name, f"{name}.stride", dtype)

    def table(self, name: str, data: bytes, dtype: DType) -> Buffer:
        self.tables[name] = data
        return Buffer(f"${name}", 0, dtype)

    def fresh_name(self) -> str:
        return f"$size{next(self.names)}"

    def name(self, value: Size) -> Set:
        """A step that gives a size a variable, so that it is evaluated once."""
        return Set(self.fresh_name(), value)

    def prepared(self, value: Size) -> Size:
        """The same size, evaluated once for each call. It must not depend on the batch or the segment."""
        if isinstance(value, int | str):
            return value
        if value not in self._prepared:
            self.plan.prepare.append(step := self.name(value))
            self._prepared[value] = step.variable
        return self._prepared[value]

    def source_of(self, gather: Node) -> Node:
        source = gather.operands[0]
        return self.fusion.program.updates[source] if source.op == "loopback" else source

    def _place_given(self) -> None:
        """The buffers that the caller, the bundle or a flow provides."""

        def port(name: str, value: Node, width: int) -> Buffer:
            return Buffer(
                plan.port_variable(name, "data"), plan.port_variable(name, "stride"), value.dtype, width
            )

        for value in self.nodes:
            match value.op, value.attributes:
                case "input", (name, _, width):
                    self.homes[value] = port(name, value, width)
                case "output", (name,):
                    self.homes[value] = port(f"out.{name}", value, len(value.operands))
                case "table", (name, _, _):
                    self.homes[value] = self.table(name, self.fusion.program.tables[name], value.dtype)
                case "carried", (loop, index):
                    self.homes[value] = port(f"$flow{loop}.{index}", value, 1)
                case "copy", ("following", loop, index):
                    self.homes[value] = port(f"$flow{loop}.{index}.next", value, 1)
                case "record", (loop, index, _):
                    self.homes[value] = port(f"$flow{loop}.kept{index}", value, 1)

    def _laid_out_alike(self, a: Node, b: Node) -> bool:
        return self.fusion.points(a)._replace(late=False) == self.fusion.points(b)._replace(late=False)

    def _is_readable_as(self, copy: Node) -> bool:
        """Whether a flow can start from its initial value's own buffer."""
        if copy.op != "copy" or copy.attributes[0] != "initial":
            return False
        (value,) = copy.operands
        in_memory = value.op in IN_MEMORY or value in self.fusion.stored
        planar = value.op != "input" or value.attributes[2] == 1
        return in_memory and planar and self._laid_out_alike(value, copy)

    def _merge_copies(self) -> None:
        """A value that is stored anyway goes straight to where it would be copied."""
        fusion = self.fusion
        for sink in [value for value in self.nodes if value in fusion.stored and len(value.operands) == 1]:
            (value,) = sink.operands
            if self._is_readable_as(sink):
                fusion.stored.remove(sink)
            elif sink.op in SINKS and sink.op != "record" and sink in self.homes and value not in self.homes:
                same_place = fusion.scopes[value] == fusion.scopes[sink] and self._laid_out_alike(value, sink)
                if same_place and (value in fusion.stored or value.op in MADE_BY_STEPS):
                    self.homes[value] = self.homes[sink]
                    fusion.stored.remove(sink)
        for kernel in kernels(fusion.schedule):
            kernel.stored = [value for value in kernel.stored if value in fusion.stored]

    def _place_state(self) -> None:
        fusion = self.fusion
        lengths: dict[Node, int] = {}
        for kernel in kernels(fusion.schedule):
            for reader, source in self._reads(kernel):
                if kernel.timing and source in fusion.timings:
                    needed = history(reader, kernel.timing, fusion.timings[source])
                    lengths[source] = max(lengths.get(source, 0), needed)
        for value in (value for value in self.nodes if value.op in ("polyphase", "convolution")):
            source = value.operands[0]
            needed = history(value, fusion.timings[value], fusion.timings[source])
            lengths[source] = max(lengths.get(source, 0), needed)
        for value, needed in lengths.items():
            if needed > 0:
                if (loop := fusion.scopes[value]) is not None and not fusion.timings[value].whole:
                    message = "the streams that this flow carries must all have the same latency"
                    raise CompileError.at(fusion.program.loops[loop].place, message)
                length = 1 << (needed - 1).bit_length()
                self.rings[value] = Ring(
                    self.lasting(_stored_dtype(value), length * _row_size(value)), length
                )
        for value in (value for value in self.nodes if value.op == "overlap_add"):
            self.tails[value] = self.lasting(value.dtype, value.attributes[1])

        stateful = [
            v
            for v in self.nodes
            if v.op in ("state", "toggles") or (v.op == "ramp" and v.operands[0].value is None)
        ]
        for dtype in dict.fromkeys(value.dtype for value in stateful):
            group = [value for value in stateful if value.dtype is dtype]
            buffer = replace(self.lasting(dtype, len(group)), stride=1)
            self.slots.update({value: (buffer, row) for row, value in enumerate(group)})

    def lasting(self, dtype: DType, count: int) -> Buffer:
        """A buffer of the state, which starts as zeros."""
        name = f"$state{len(self.plan.state)}"
        self.plan.state.append(plan.Allocate(name, size.multiply(plan.BATCH, count * dtype.size)))
        return Buffer(name, count, dtype)

    def lasting_once_known(self, dtype: DType, count: Size) -> tuple[Buffer, Set]:
        """One whose size comes with a stream's first call, and must stay. Until the step has run, its
        variable is 0 and the buffer holds anything."""
        name = f"$growing{len(self.plan.growing)}"
        self.plan.growing.append(name)
        self.plan.counters.append(f"{name}.bytes")
        room = size.multiply(plan.BATCH, count, dtype.size)
        self.plan.prepare.append(plan.Allocate(name, room))
        return Buffer(name, count, dtype), Set(f"{name}.bytes", room)

    def is_loaded(self, value: Node, kernel: Kernel) -> bool:
        """Whether the kernel takes the value from memory, and does not compute it."""
        return value.op in IN_MEMORY or (value in self.fusion.stored and value not in kernel.stored)

    def computed(
        self, kernel: Kernel, roots: Iterable[Node] | None = None, given: Container[Node] = ()
    ) -> list[Node]:
        """The values that the kernel needs at each point, operands first: by default for all that it does."""

        def inputs(value: Node) -> tuple[Node, ...]:
            return (
                ()
                if value in given or value.op == "matmul" or self.is_loaded(value, kernel)
                else value.operands[value.op in GATHERS :]
            )

        updates = self.fusion.program.updates
        everything = [
            *(updates[state] for state in kernel.states),
            *kernel.states,
            *kernel.stored,
            *kernel.summands,
        ]
        return list(walk(everything if roots is None else roots, inputs))

    def _reads(self, kernel: Kernel) -> Iterator[tuple[Node | None, Node]]:
        """Each stored value that it reads, with the gather if that is at another point."""
        for value in self.computed(kernel):
            if self.is_loaded(value, kernel):
                yield None, value
            elif value.op in GATHERS:
                yield value, self.source_of(value)


def aim(buffer: Buffer, condition: Size, if_true: Buffer, if_false: Buffer) -> list[Set]:
    """Steps that make `buffer` stand for one of two others."""
    return [
        Set(buffer.address, size.select(condition, if_true.address, if_false.address)),
        Set(str(buffer.stride), size.select(condition, if_true.stride, if_false.stride)),
    ]


def _row_size(frames: Node) -> int:
    sizes = [n for n in sizes_of(frames.space) if isinstance(n, int)]
    if len(sizes) < len(frames.space) - 1:
        raise CompileError.at(0, "frames that lag by different amounts can only meet if their size is fixed")
    return math.prod(sizes)


def _stored_dtype(value: Node) -> DType:
    """Truth values are stored as integers, since LLVM would pack a vector of them into bits."""
    return I32 if value.dtype is BOOL else value.dtype


def kernels(schedule: Schedule) -> Iterator[Kernel]:
    for step in schedule:
        if isinstance(step, Repeat):
            yield from kernels(step.body)
        elif isinstance(step, Chain):
            yield from step.links
        elif isinstance(step, Product):
            yield from (*step.factors, step.kernel)
        elif isinstance(step, Reduction | Scatter):
            yield step.kernel
        elif isinstance(step, Kernel):
            yield step
