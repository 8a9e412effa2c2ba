"""The buffers that a flow's variables pass through."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.fusion import Repeat
from kairo_plugins.stages.emit.schedule.leapfrog import Leapfrog
from kairo_plugins.stages.emit.schedule.storage import Buffer, Storage, aim
from kairo_tool.api import Node, Size, size, sizes_of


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
    storage: Storage
    steps: Size
    counter: str
    variables: Sequence[Variable]

    @classmethod
    def of(cls, storage: Storage, repeat: Repeat) -> "Flow":
        program, homes = storage.fusion.program, storage.homes
        results = {value.operands[0]: homes[value] for value in storage.nodes if value.op == "result"}
        variables = [
            Variable(v, homes[v], homes[program.updates[v]], homes[v.operands[0]], results.get(v))
            for v in repeat.variables
        ]
        return cls(storage, program.loops[repeat.loop].steps, plan.step_variable(repeat.loop), variables)

    def __getitem__(self, value: Node) -> Variable:
        return next(variable for variable in self.variables if variable.value is value)

    def step_by_step(self, body: Sequence[plan.Step], leapfrogs: Sequence[Leapfrog] = ()) -> plan.Loop:
        """Each variable alternates between two buffers, so that the last step writes to its result's."""
        to_result, aiming = size.remainder(size.subtract(self.steps, self.counter), 2), []
        older = {pair.newer: self[pair.older] for pair in leapfrogs}
        for variable in (variable for variable in self.variables if variable not in older.values()):
            before = older.get(variable.value)
            spare = (before and before.result) or self.storage.scratch(variable.value)
            result = variable.result or self.storage.scratch(variable.value)
            aiming += [
                *aim(variable.following, to_result, result, spare),
                *aim(variable.current, to_result, spare, result),
                *aim(variable.current, self.counter, variable.current, variable.initial),
            ]
            if before:
                aiming += aim(
                    before.current, size.less(1, self.counter), variable.following, variable.initial
                )
                aiming += aim(before.current, self.counter, before.current, before.initial)
        return plan.Loop(self.counter, self.steps, (*aiming, *body))


def record_steps(storage: Storage, record: Node, store: Sequence[plan.Step]) -> list[plan.Step]:
    """At the steps that are kept, `store` writes to that step's place in the result."""
    loop, _, interval = record.attributes
    (result,) = (value for value in storage.nodes if value.op == "result" and value.operands[0] is record)
    own, whole, step = storage.homes[record], storage.homes[result], plan.step_variable(loop)
    every = size.from_json(interval)
    earlier = size.multiply(size.floor_divide(step, every), *sizes_of(record.space), record.dtype.size)
    aiming = [
        plan.Set(own.address, size.add(whole.address, earlier)),
        plan.Set(str(own.stride), whole.stride),
    ]
    return plan.only_if(size.divides(every, size.add(step, 1)), [*aiming, *store])
