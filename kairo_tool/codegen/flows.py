"""The buffers that a flow's variables pass through."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.codegen import plan
from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.costs import CpuCosts
from kairo_tool.codegen.groups import Body, Repeat, groups_in
from kairo_tool.codegen.leapfrog import Leapfrog, find_leapfrogs
from kairo_tool.codegen.loops.statements import Store
from kairo_tool.codegen.point import Point
from kairo_tool.codegen.storage import Storage
from kairo_tool.codegen.work import Work
from kairo_tool.ir import size
from kairo_tool.ir.node import Node
from kairo_tool.ir.size import Size

_GPU_STEPS_A_SEARCH = 8


@dataclass(frozen=True)
class Variable:
    value: Node
    current: Buffer
    following: Buffer
    """What kernels read at the start of a step, and write at its end. They stand for other buffers."""
    initial: Buffer
    result: Buffer | None
    """None if only the steps read it."""


@dataclass(frozen=True)
class Flow:
    """A flow as kernels see it: its steps, its body, and the buffers of its variables."""

    storage: Storage
    repeat: Repeat
    steps: Size
    counter: str
    variables: Sequence[Variable]
    leapfrogs: Sequence[Leapfrog]

    @classmethod
    def of(cls, storage: Storage, repeat: Repeat) -> "Flow":
        program, homes = storage.program, storage.homes
        results = {v.operands[0]: homes[v] for v in program.nodes if v.primitive.awaited_loop == repeat.loop}
        variables = [
            Variable(v, homes[v], homes[program.updates[v]], homes[v.operands[0]], results.get(v))
            for v in program.variables(repeat.loop)
        ]
        steps, counter = program.loops[repeat.loop].steps, plan.step_variable(repeat.loop)
        return cls(storage, repeat, steps, counter, variables, list(find_leapfrogs(storage, repeat)))

    def __getitem__(self, value: Node) -> Variable:
        return next(variable for variable in self.variables if variable.value is value)

    def plain_bodies(self) -> list[Body] | None:
        """Those of a step, if it has no inner flow and needs no specialist."""
        groups = [group for group in groups_in(self.repeat.body) if not group.is_idle]
        is_plain = all(not isinstance(item, Repeat) for item in self.repeat.body) and all(
            g.is_plain for g in groups
        )
        return [group.bodies[0] for group in groups] if is_plain else None

    def step_by_step(self, body: Sequence[plan.Step], leapfrogs: Sequence[Leapfrog] = ()) -> list[plan.Step]:
        """Each variable alternates between two buffers, so that the last step writes to its result's."""
        to_result, binding = size.remainder(size.subtract(self.steps, self.counter), 2), []
        older = {pair.newer: self[pair.older] for pair in leapfrogs}
        for variable in (variable for variable in self.variables if variable not in older.values()):
            before = older.get(variable.value)
            result = variable.result or self.storage.scratch(variable.value)
            if variable.current == variable.following:
                binding += variable.current.bind(1, result, result)
                continue
            spare = (before and before.result) or self.storage.scratch(variable.value)
            binding += [
                *variable.following.bind(to_result, result, spare),
                *variable.current.bind(to_result, spare, result),
            ]
            if variable.value not in self.storage.changed_variables:
                binding += variable.current.bind(self.counter, variable.current, variable.initial)
            if before:
                binding += before.current.bind(
                    size.less(1, self.counter), variable.following, variable.initial
                )
                binding += before.current.bind(self.counter, before.current, before.initial)
        running = next((v for v in self.variables if v.value.primitive.stops_flow), None)
        # A flag that has become a stream, to follow events, only holds the other variables still.
        if running and not running.value.space:
            return self._while_any_runs(running, [*binding, *body])
        return [plan.Loop(self.counter, self.steps, (*binding, *body))]

    def _while_any_runs(self, running: Variable, body: Sequence[plan.Step]) -> list[plan.Step]:
        """It can end only after a step that has written to the results."""
        found, position = self.storage.fresh_name(), self.storage.fresh_name()
        search = plan.Search(
            found, position, running.following.address, self.storage.instances_of(running.value)
        )
        goes_on = size.both(size.less(self.counter, self.steps), size.negate(size.equal(found, -1)))
        # A GPU's host has to wait for the answer, so it asks less often.
        period = 2 if isinstance(self.storage.costs, CpuCosts) else _GPU_STEPS_A_SEARCH
        asks = size.equal(size.remainder(size.subtract(self.steps, self.counter), period), 1)
        step = (*body, *plan.only_if(asks, [search]), plan.Set(self.counter, size.add(self.counter, 1)))
        return [plan.Set(self.counter, 0), plan.Set(found, 0), plan.While(goes_on, step)]


@dataclass
class Copy(Work):
    """Of a variable's initial value: for a flow of no steps, or one that would else write to it."""

    variable: Node
    source: Buffer
    destination: Buffer

    def __post_init__(self) -> None:
        is_stream = self.variable in self.storage.fusion.timings
        self.name, self.positions = "copy", self.storage.positions(self.variable) if is_stream else None
        self.cover(self.variable.space, self.positions, flat=True)

    def stores(self, point: Point) -> list[Store]:
        value = point.read(self.variable, home=self.source)
        return [point.store(self.destination, self.variable.space, self.positions, [value])]
