"""Where each stored value lives, and the memory that kernels ask for."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from kairo_tool.codegen import plan
from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.costs import CpuCosts, GpuCosts
from kairo_tool.codegen.fusion import Fusion
from kairo_tool.codegen.groups import Domain, bodies_in, groups_in
from kairo_tool.codegen.in_place import changed_copies, needless_copies
from kairo_tool.codegen.plan import BATCH, Plan, Set, Step
from kairo_tool.codegen.timing import Timing, history
from kairo_tool.diagnostics import CompileError
from kairo_tool.ir import size
from kairo_tool.ir.access import Access
from kairo_tool.ir.dtype import BOOL, I32, DType
from kairo_tool.ir.node import Node
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Space, sizes_of

ROW_ALIGNMENT = 16
"""Elements. Each instance's scratch starts on a cache line."""


@dataclass(frozen=True)
class Positions:
    """The plan's variables for how far all streams of one timing have got."""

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
class Ring:
    """A stream's last samples before the call: position `p` is at `p % length`. They may be frames."""

    buffer: Buffer
    length: int
    in_use: Set | None = None
    """If the call gives the size of a sample: the step from `lasting_once_known`."""


@dataclass
class Storage:
    """Knows the buffer of each stored value, and reserves more for kernels."""

    fusion: Fusion
    plan: Plan
    costs: CpuCosts | GpuCosts
    tables: dict[str, bytes] = field(default_factory=dict)
    """The constants that kernels read, in the layout that they read them in."""
    names: Iterator[int] = field(default_factory=itertools.count)

    def __post_init__(self) -> None:
        fusion, self.program = self.fusion, self.fusion.program
        timings = dict.fromkeys(
            fusion.timings[value] for value in self.program.nodes if value in fusion.timings
        )
        self.clocks = {timing: Positions(timing, f"$clock{k}") for k, timing in enumerate(timings)}
        self.homes: dict[Node, Buffer] = {}
        self.rings: dict[Node, Ring] = {}
        self.slots: dict[Node, tuple[Buffer, int]] = {}
        """For each scalar of state, a buffer and the row of instances in it."""
        self.temporaries: dict[str, Size] = {}
        """The buffers whose contents no later segment reads, each with the condition for needing it at
        all."""
        self.by_groups = False
        """Whether the work that is being planned has a row for each group of the batch, and not each
        instance."""
        self.changed_variables: set[Node] = set()
        """Those of flows that a step writes to where they lie."""
        self._prepared: dict[Size, str] = {}
        self._place_values()
        self._place_history()
        self._place_states()

    def positions(self, value: Node) -> Positions:
        return self.clocks[self.fusion.timings[value]]

    def extents(self, space: Space, timing: Timing | None) -> tuple[Size, ...]:
        """Of a buffer, in this call."""
        if timing:
            return (size.subtract(self.clocks[timing].end, self.clocks[timing].origin), *sizes_of(space))
        return sizes_of(space)

    def in_any_segment(self, count: Size) -> Size:
        """A bound on a count that grows with the segment."""
        whole_call: dict[Size, Size] = {}
        for positions in self.clocks.values():
            whole_call |= {positions.first: positions.origin, positions.last: positions.end}
        return size.substitute(count, whole_call)

    def instances_of(self, value: Node) -> Size:
        return plan.GROUPS if value in self.fusion.per_group else plan.INSTANCES

    def over(self, domain: Domain, make: Callable[[], Iterable[Step]]) -> list[Step]:
        """The steps that `make` gives, for the segments and the instances that compute a domain."""
        enter, leave = ([Set(BATCH, n)] * domain.by_groups for n in (plan.GROUPS, plan.INSTANCES))
        self.plan.prepare += enter
        self.by_groups = domain.by_groups
        steps = [*enter, *make(), *leave]
        self.by_groups = False
        self.plan.prepare += leave
        return plan.only_if(plan.CLOSING if domain.late and self.clocks else 1, steps)

    # Memory.

    def scratch(self, like: Node) -> Buffer:
        """A buffer for one call, with room for `like`."""
        timing, overrun = self.fusion.timings.get(like), self.fusion.kernels.of(like).overrun(like)
        count = size.add(size.multiply(*self.extents(like.space, timing)), overrun)
        return self.reserve(count, stored_dtype(like), self.instances_of(like), lasts=timing is not None)

    def reserve(self, count: Size, dtype: DType, instances: Size = BATCH, lasts: bool = False) -> Buffer:
        """`count` elements for each instance. Unless it `lasts` for the call, others have the memory before
        its first use in a segment, and after its last."""
        name = f"$scratch{next(self.names)}"
        self.plan.prepare += [
            Set(f"{name}.stride", 1 if count == 1 else size.round_up(count, ROW_ALIGNMENT)),
            plan.Allocate(name, size.multiply(instances, f"{name}.stride", dtype.size)),
        ]
        self.temporaries |= {} if lasts else {name: 1}
        return Buffer(name, f"{name}.stride", dtype)

    def table(self, name: str, data: bytes, dtype: DType) -> Buffer:
        self.tables[name] = data
        return Buffer(f"${name}", 0, dtype)

    def lasting(self, dtype: DType, count: int) -> Buffer:
        """A buffer of the state, which starts as zeros."""
        name = f"$state{len(self.plan.state)}"
        self.plan.state.append(plan.Allocate(name, size.multiply(BATCH, count * dtype.size)))
        return Buffer(name, count, dtype)

    def lasting_once_known(self, dtype: DType, count: Size) -> tuple[Buffer, Set]:
        """One whose size comes with a stream's first call, and must stay. Until the step has run, its
        variable is 0 and the buffer holds anything."""
        name = f"$growing{len(self.plan.growing)}"
        self.plan.growing.append(name)
        self.plan.counters.append(f"{name}.bytes")
        room = size.multiply(BATCH, count, dtype.size)
        self.plan.prepare.append(plan.Allocate(name, room))
        return Buffer(name, count, dtype), Set(f"{name}.bytes", room)

    # Sizes.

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

    def _place_values(self) -> None:
        fusion, nodes, homes = self.fusion, self.program.nodes, self.homes
        for value in nodes:
            if port := value.primitive.port(value):
                address, stride = (plan.port_variable(port.name, part) for part in ("data", "stride"))
                homes[value] = Buffer(address, stride, value.dtype, port.width)
            elif value.primitive.is_given and (tables := value.primitive.tables):
                homes[value] = self.table(tables[0], self.program.tables[tables[0]], value.dtype)
        aliases, needless = [value for value in nodes if self._can_alias(value)], needless_copies(fusion)
        shared = changed_copies(fusion) | {copy.operands[0]: copy for copy in needless}
        for variable in (value for value in self.program.variables() if value in shared):
            self._change_variable_in_place(variable, shared)
        self._elide_copies([*aliases, *needless])
        for value in nodes:
            is_stored = (value in fusion.stored or self._is_made(value)) and not value.primitive.is_view
            if (
                is_stored
                and fusion.kernels.of(value).needs_buffer(value)
                and value not in homes
                and value not in shared
            ):
                homes[value] = self.scratch(value)
        homes |= {value: homes[_chain(value, shared)[-1]] for value in shared}
        for value in nodes:
            if value.primitive.is_view or value in aliases:
                homes[value] = homes[value.operands[0]]

    def _change_variable_in_place(self, variable: Node, shared: Mapping[Node, Node]) -> None:
        """If a step ends with what it has changed, the variable needs no second buffer."""
        chain, update = _chain(variable, shared), self.program.updates[variable]
        self.changed_variables.add(variable)
        self.homes |= dict.fromkeys(chain, self.homes[variable])
        if update.operands[0] is chain[-1]:
            self.homes[update] = self.homes[variable]
            del self.fusion.stored[update]

    def _is_made(self, value: Node) -> bool:
        """Whether steps of its own leave it in memory."""
        return self.fusion.kernels.of(value).is_standalone or value.primitive.awaited_loop is not None

    def _are_laid_out_alike(self, a: Node, b: Node) -> bool:
        return self.fusion.domain(a)._replace(late=False) == self.fusion.domain(b)._replace(late=False)

    def _can_alias(self, copy: Node) -> bool:
        if not copy.primitive.may_alias:
            return False
        (value,) = copy.operands
        is_planar = value not in self.homes or self.homes[value].width == 1
        is_stored = self.fusion.is_in_memory(value) or value in self.fusion.stored
        return is_stored and is_planar and self._are_laid_out_alike(value, copy)

    def _elide_copies(self, aliases: Iterable[Node]) -> None:
        """A value that is stored anyway goes straight to where it would be copied."""
        fusion, scopes = self.fusion, self.program.scopes
        for alias in aliases:
            del fusion.stored[alias]
        for sink in [v for v in self.homes if v.primitive.is_sink and len(v.operands) == 1]:
            (value,) = sink.operands
            is_alike = scopes[value] == scopes[sink] and self._are_laid_out_alike(value, sink)
            while value.primitive.is_view and not {value, *value.operands} & fusion.timings.keys():
                value = value.operands[0]
            is_stored = value in fusion.stored or (
                self._is_made(value) and not fusion.kernels.of(value).overrun(value)
            )
            is_alike &= scopes[value] == scopes[sink]
            if is_stored and is_alike and value not in self.homes and not value.primitive.is_view:
                self.homes[value] = self.homes[sink]
                del fusion.stored[sink]
        for body in bodies_in(fusion.schedule):
            body.stored = [value for value in body.stored if value in fusion.stored]

    def _place_history(self) -> None:
        fusion, lengths = self.fusion, dict[Node, int]()

        def need(at: Timing | None, source: Node, access: Access, extra: int = 0) -> None:
            if at and source in fusion.timings and source in self.homes:
                lengths[source] = max(
                    lengths.get(source, 0), history(access, at, fusion.timings[source]) + extra
                )

        for body in bodies_in(fusion.schedule):
            for source, access in fusion.reads(body):
                need(body.timing, source, access)
        for anchor in (group.anchor for group in groups_in(fusion.schedule) if group.anchor is not None):
            extra = max(k.history(anchor) for k in fusion.kernels.all if anchor.is_a(*k.primitives))
            for source, access in fusion.gathered(anchor):
                need(fusion.timings.get(anchor), source, access, extra)
        for value, needed in lengths.items():
            if needed > 0:
                if (loop := self.program.scopes[value]) is not None and not fusion.timings[value].whole:
                    message = "the streams that this flow carries must all have the same latency"
                    raise CompileError.at(self.program.loops[loop].place, message)
                length = 1 << (needed - 1).bit_length()
                count = size.multiply(length, *sizes_of(value.space))
                if isinstance(count, int):
                    self.rings[value] = Ring(self.lasting(stored_dtype(value), count), length)
                else:
                    buffer, in_use = self.lasting_once_known(stored_dtype(value), count)
                    self.rings[value] = Ring(buffer, length, in_use)

    def _place_states(self) -> None:
        stateful = [v for v in self.program.nodes if v.primitive.keeps_state(v) and not v.primitive.is_given]
        for dtype in dict.fromkeys(value.dtype for value in stateful):
            alike = [value for value in stateful if value.dtype is dtype]
            buffer = replace(self.lasting(dtype, len(alike)), stride=1)
            self.slots |= {value: (buffer, row) for row, value in enumerate(alike)}


def _chain(value: Node, shared: Mapping[Node, Node]) -> list[Node]:
    """It, and those that have its memory after it."""
    chain = [value]
    while chain[-1] in shared:
        chain.append(shared[chain[-1]])
    return chain


def stored_dtype(value: Node) -> DType:
    """Truth values are stored as integers, since LLVM would pack a vector of them into bits."""
    return I32 if value.dtype is BOOL else value.dtype
