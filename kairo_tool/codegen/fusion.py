"""Groups primitives into kernels.

A value is computed inside each kernel that uses it, unless it has to be stored: because it is read at other
points, because it comes out of a specialist's kernel, or because computing it twice would cost more. Values
that are stored at the same placement, over the same domain, share one kernel.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from kairo_tool.codegen.groups import Body, Domain, Group, Placement, Repeat, Schedule
from kairo_tool.codegen.kernel import Kernels
from kairo_tool.codegen.timing import Timed
from kairo_tool.ir.access import SAME_POINT, Access, AcrossBatch, Anywhere, InPlace
from kairo_tool.ir.maps import Apply
from kairo_tool.ir.node import Node, walk
from kairo_tool.ir.program import Program
from kairo_tool.ir.space import Axis, sizes_of

_DIVIDING = (Apply("div"), Apply("sqrt"))
_LONGEST_SHORT_AXIS = 16


class Fusion:
    """Which values are stored, and the order of the groups that compute them."""

    def __init__(self, timed: Timed, kernels: Kernels) -> None:
        self.program, self.timings, self.late, self.kernels = (
            timed.program,
            timed.timings,
            timed.late,
            kernels,
        )
        self.per_group = _per_group(self.program)
        """The values that there is one of for each group of the batch."""
        self.stored: dict[Node, str] = {}
        """Each with the reason."""
        self.placements: dict[Node | int, Placement] = {}
        """A number stands for a flow."""
        self.schedule = _Fuser(self).schedule(None)

    def domain(self, value: Node) -> Domain:
        return Domain(
            self.timings.get(value), sizes_of(value.space), value in self.late, value in self.per_group
        )

    def is_in_memory(self, value: Node) -> bool:
        """Whether it lies there whatever reads it."""
        return value.primitive.is_given or self.kernels.of(value).is_standalone

    def is_loaded(self, value: Node, body: Body) -> bool:
        """Whether the body takes the value from memory, and does not compute it."""
        return self.is_in_memory(value) or (value in self.stored and value not in body.stored)

    def local_operands(self, value: Node) -> list[Node]:
        """Those that a kernel which computes the value needs at the same point."""
        return [] if self.is_in_memory(value) else [x for x, access in value.reads if access == SAME_POINT]

    def computed(
        self, body: Body, roots: Iterable[Node] | None = None, given: Container[Node] = ()
    ) -> list[Node]:
        """The values that the body needs at each point, operands first: by default for all that it does."""
        if roots is None:
            updates = (self.program.updates[state] for state in body.states)
            roots = [*updates, *body.states, *body.stored, *([] if body.operand is None else [body.operand])]
        return list(
            walk(roots, lambda v: () if v in given or self.is_loaded(v, body) else self.local_operands(v))
        )

    def gathered(self, value: Node) -> Iterator[tuple[Node, Access]]:
        """The operands that it reads from memory, and how. A delay line is the stream that fills it."""
        kernel = self.kernels.of(value)
        for position, (operand, access) in enumerate(value.reads):
            if position not in kernel.prologue_of(value) and (kernel.is_standalone or access != SAME_POINT):
                is_line = operand.primitive.is_given and operand.primitive.keeps_state(operand)
                yield self.program.updates[operand] if is_line else operand, access

    def reads(self, body: Body) -> Iterator[tuple[Node, Access]]:
        """Each value that a body takes from memory, and how."""
        for value in self.computed(body):
            yield from [(value, SAME_POINT)] if self.is_loaded(value, body) else self.gathered(value)


def _per_group(program: Program) -> set[Node]:
    found: set[Node] = set()
    for cycle in program.components:
        if any(v.primitive.is_per_group(not found.isdisjoint(program.dependencies[v])) for v in cycle):
            found.update(value for value in cycle if value.primitive.is_per_group(True))
    # A copy is laid out as its reader is.
    return found | {operand for value in found for operand in value.operands if operand.primitive.is_sink}


def _vast(fusion: Fusion) -> set[Node]:
    """The values over all pairs: with more long axes than any array that they come from, and than any that is
    in memory anyway."""
    nodes, vast = fusion.program.nodes, set[Node]()

    def long_axes(value: Node) -> Counter[Axis]:
        return Counter(n for n in value.space if not isinstance(n, int) or n > _LONGEST_SHORT_AXIS)

    kept = {
        value.space: long_axes(value)
        for value in nodes
        if value.primitive.is_sink or fusion.is_in_memory(value)
    }
    most: dict[Node, int] = {}
    for value in nodes:
        axes, is_leaf = long_axes(value), fusion.is_in_memory(value) or not value.operands
        most[value] = axes.total() if is_leaf else min(axes.total(), max(most[x] for x in value.operands))
        if most[value] < axes.total() and not any(axes <= other for other in kept.values()):
            vast.add(value)
    return vast


def _is_plain_read(value: Node) -> bool:
    """Whether it reads along rows, or once in each, and so costs no more than its copy would."""
    if not value.reads or not isinstance(access := value.reads[0][1], Anywhere) or not access.follows:
        return False
    return value.space[-1:] in ((), (1,)) or (access.follows[-1] == -1 and -1 not in access.follows[:-1])


class _Fuser:
    def __init__(self, fusion: Fusion) -> None:
        self.fusion, self.program, self.kernels = fusion, fusion.program, fusion.kernels
        self.scopes, self.stored, self.placements = fusion.program.scopes, fusion.stored, fusion.placements
        self.costly: set[Node] = set()
        """Values that take long to compute from what is stored."""
        self.scattered: set[Node] = set()
        """Values that read memory at other points, and not simply along its rows."""
        self.follows_a_store: set[Node] = set()
        """Values that need one which their own placement stores, and so only that kernel has in time."""
        self.generated: set[Node] = set()
        """Values that read no array."""
        self.timeless: set[Node] = set()
        """Of those, the ones that read no param or step either, and so can be computed at any moment."""
        self.vast = _vast(fusion)
        """Values that are never stored to save time."""
        for value in self.program.nodes:
            self._classify(value)
        for value in self.program.nodes:
            self._store_for(value)

    def _is_pointwise(self, value: Node) -> bool:
        return not self.fusion.is_in_memory(value) and all(access == SAME_POINT for _, access in value.reads)

    def _classify(self, value: Node) -> None:
        if not self._is_pointwise(value):
            if not (self.fusion.is_in_memory(value) or _is_plain_read(value)):
                self.scattered.add(value)
            return
        if any(operand in self.scattered and operand.space == value.space for operand in value.operands):
            self.scattered.add(value)
        if value not in self.program.updates and self.generated.issuperset(value.operands):
            self.generated.add(value)
            is_fixed = not value.primitive.follows_events and self.scopes[value] is None
            if is_fixed and self.timeless.issuperset(value.operands):
                self.timeless.add(value)
        if value.space and (value.primitive.is_costly or not self.costly.isdisjoint(value.operands)):
            self.costly.add(value)

    def _store_for(self, reader: Node) -> None:
        primitive = reader.primitive
        if primitive.is_sink:
            self.stored.setdefault(reader, "")
        elif primitive.is_given and primitive.keeps_state(reader):
            self.stored.setdefault(self.program.updates[reader], "its own cycle reads its past")
        for source in self.program.inputs_of(reader):
            if self.fusion.is_in_memory(source):
                continue
            is_cheap = not source.space or (source in self.generated and source not in self.costly)
            if reason := self._why_from_memory(reader, source):
                self.stored.setdefault(source, reason)
            elif self.scopes[source] != self.scopes[reader] and not is_cheap:
                self.stored.setdefault(source, "it stays the same through a flow's steps")

    def _why_from_memory(self, reader: Node, source: Node) -> str | None:
        """If `source` must be complete before `reader`'s kernel starts."""
        timings, kernel = self.fusion.timings, self.kernels.of(reader)
        if any(operand is source for operand, _ in self.fusion.gathered(reader)):
            return f"a {reader.primitive.name} reads it at other points"
        changed = [copy.operands[0] for copy, access in reader.reads if access == InPlace()]
        if (
            changed
            and source is not reader.operands[0]
            and any(value in changed for value in self._fused_with(source))
        ):
            return "it comes of an array that is then changed in place"
        if not source.space:
            return None
        if source in timings and reader in timings and timings[source] != timings[reader]:
            return None if source in self.timeless else "a stream with another latency or length reads it"
        if kernel.prologue:
            is_dear = kernel.rereads_prologue and source in self.costly
            return (
                f"it is costly, and a {reader.primitive.name} reads each value many times"
                if is_dear
                else None
            )
        is_stretched = (source in timings, sizes_of(source.space)) != (
            reader in timings,
            sizes_of(reader.space),
        )
        if is_stretched and source not in self.vast and self._is_dear_to_repeat(source):
            return "it is broadcast, and would else be computed again and again"
        return None

    def _is_dear_to_repeat(self, value: Node) -> bool:
        """What is the same along a row is computed only once for it."""
        if value in self.costly or value in self.scattered:
            return True
        divides = any(
            v.space and v.primitive in _DIVIDING
            for v in self._fused_with(value)
            if v is value or v not in self.stored
        )
        return divides and value.space[-1] != 1 and value not in self.fusion.timings

    def _fused_with(self, value: Node) -> Iterator[Node]:
        """What a kernel computes or reads for it."""
        return walk(
            [value],
            lambda v: (
                () if v is not value and (v in self.stored or self.fusion.is_in_memory(v)) else v.operands
            ),
        )

    def schedule(self, scope: int | None) -> Schedule:
        """The groups and inner flows of one flow's body, or of the whole scene, in order."""
        fusion, waits = self.fusion, self.program.waits(scope)
        for unit in self.program.order(scope):
            vertices: Sequence[Node | int] = [unit] if isinstance(unit, int) else unit
            earliest = self._ready(
                [(v, source) for v in vertices for source in waits[v] if source in self.placements]
            )
            placement = earliest if isinstance(unit, int) else self._place(unit, earliest)
            self.placements |= dict.fromkeys(vertices, placement)
            if placement.is_closed and not isinstance(unit, int):
                self._link(unit)
        members = [vertex for vertex in waits if isinstance(vertex, Node)]
        self._store_shared(members)

        alone = (value for value in members if not value.primitive.is_given and fusion.is_in_memory(value))
        items: list[tuple[Placement, Group | Repeat]] = [
            (self.placements[v], self._standalone(v)) for v in alone
        ]
        items += [(group.placement, group) for group in self._groups(members)]
        items += [(self.placements[v], Repeat(v, self.schedule(v))) for v in waits if isinstance(v, int)]
        return [item for _, item in sorted(items, key=lambda entry: entry[0])]

    def _groups(self, members: Iterable[Node]) -> Iterable[Group]:
        bodies: dict[tuple[Placement, Domain], Body] = {}
        for value in members:
            is_state = value in self.program.updates and not value.primitive.is_given
            if is_state or value in self.stored:
                domain = self.fusion.domain(value)
                body = bodies.setdefault((self.placements[value], domain), Body(value.space, domain))
                body.stored += [value] * (value in self.stored)
                body.states += [value] * is_state
        groups: dict[Hashable, Group] = {}
        for (at, domain), body in sorted(bodies.items(), key=lambda entry: entry[0][0]):
            key = (at.level, at.rank, at.serial) if at.serial else (at, domain)
            prologue = [] if at.anchor is None else self._prologue(at.anchor)
            groups.setdefault(key, Group(domain, at, at.anchor, prologue)).bodies.append(body)
        return groups.values()

    def _standalone(self, value: Node) -> Group:
        prologue = self._prologue(value)
        return Group(
            prologue[0].domain if prologue else self.fusion.domain(value),
            self.placements[value],
            value,
            prologue,
        )

    def _prologue(self, value: Node) -> list[Body]:
        own, bodies = self.fusion.domain(value), []
        for operand, access in (
            value.reads[position] for position in self.kernels.of(value).prologue_of(value)
        ):
            domain = self.fusion.domain(operand)._replace(late=own.late)
            if own.timing and domain.timing:
                domain = domain._replace(timing=own.timing)
            if access != AcrossBatch():
                domain = domain._replace(by_groups=own.by_groups)
            bodies.append(Body(operand.space, domain, operand=operand))
        return bodies

    def _place(self, cycle: Sequence[Node], earliest: Placement) -> Placement:
        for kernel in dict.fromkeys(map(self.kernels.of, cycle)):
            if placement := kernel.place(self.fusion, cycle, earliest):
                return placement
        # Slow work leaves a kernel that goes through time in order, to be done in parallel.
        (value,) = cycle
        placement = earliest.after() if earliest.is_serial and value in self.costly else earliest
        beside = (
            x
            for x in value.operands
            if self.placements.get(x) == placement and not self.fusion.is_in_memory(x)
        )
        if any(operand in self.stored or operand in self.follows_a_store for operand in beside):
            self.follows_a_store.add(value)
        return placement

    def _link(self, cycle: Sequence[Node]) -> None:
        """A value that reads another at other points, or over other axes, comes in a later body."""
        fusion, members = self.fusion, set(cycle)
        for value in walk(cycle, lambda v: [operand for operand in v.operands if operand in members]):
            links = (
                self.placements[x].link + (access != SAME_POINT or fusion.domain(x) != fusion.domain(value))
                for x, access in value.reads
                if x in members and not x.primitive.is_given
            )
            self.placements[value] = replace(self.placements[value], link=max(links, default=0))

    def _ready(self, reads: Sequence[tuple[Node | int, Node | int]]) -> Placement:
        """A level's plain loops run before its specialists, so an epilogue need not wait for the next."""
        times = [(self._earliest(reader, source), source) for reader, source in reads]
        joined = max((at for at, _ in times if at.rank), default=Placement())

        def is_there(source: Node | int) -> bool:
            own = self.placements[source]
            return bool(joined.rank) and isinstance(source, Node) and not own.rank and own < joined

        return max([joined, *(at for at, source in times if not is_there(source))])

    def _earliest(self, reader: Node | int, source: Node | int) -> Placement:
        placement, fusion = self.placements[source], self.fusion
        if (
            placement.is_closed
            or isinstance(source, int)
            or isinstance(reader, int)
            or self.kernels.of(reader).prologue
        ):
            return placement.after()
        if fusion.is_in_memory(source):
            return placement
        is_placed = source in self.stored or source in self.follows_a_store or placement.rank
        is_elsewhere = is_placed and fusion.domain(source) != fusion.domain(reader)
        return placement.after() if is_elsewhere or self._why_from_memory(reader, source) else placement

    def _kernel_key(self, value: Node) -> tuple[Placement, Hashable]:
        return self.placements[value], value if self.kernels.of(value).is_standalone else self.fusion.domain(
            value
        )

    def _store_shared(self, members: Sequence[Node]) -> None:
        """Follow each kernel back from what it stores, and stop where a value is better stored."""
        users: defaultdict[Node, set[tuple[Placement, Hashable]]] = defaultdict(set)
        for state in (v for v in members if v in self.program.updates and not v.primitive.is_given):
            users[self.program.updates[state]].add(self._kernel_key(state))
        for value in reversed(members):
            own, kernels = self._kernel_key(value), users[value]
            if value.space and not self.fusion.is_in_memory(value) and kernels - {own}:
                is_in_time = (
                    value in self.costly
                    and value not in self.vast
                    and all(key == own or key[0] > own[0] for key in kernels)
                )
                if (anchor := own[0].anchor) is not None:
                    self.stored.setdefault(
                        value,
                        f"it ends the epilogue of a {anchor.primitive.name}, and a later kernel needs it",
                    )
                elif is_in_time and any(placement.is_serial for placement, _ in kernels):
                    self.stored.setdefault(value, "it is costly, and its reader goes sample by sample")
                elif is_in_time and len(kernels) > 1:
                    self.stored.setdefault(value, "it is costly, and several kernels need it")
            for operand in self.fusion.local_operands(value):
                users[operand] |= {own} if value in self.stored else kernels
            for position in self.kernels.of(value).prologue_of(value):
                users[value.operands[position]].add(own)
