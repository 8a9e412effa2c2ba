"""Steps of a plan as one kernel. Each block runs them all, with variables of its own. In place of a launch
its threads sweep over the work's points, and meet at a barrier."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.work import Work
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.plan import Step
from kairo_plugins.stages.emit.schedule.storage import Buffer, Storage
from kairo_plugins.stages.emit.targets.kernels import COLUMN, ROW, Draft, Kernels
from kairo_tool.api import I32, I64, Node, Size, apply, constant, select, size

BLOCK = "$block"
THREADS = 256
_LOCALS = Buffer("%locals", 0, I64)
_FUNCTIONS = {"+": "add", "-": "sub", "*": "mul", "min": "min", "max": "max", "<": "lt", "==": "eq"}


@dataclass
class _Arguments(code.Arguments):
    """A size that depends on the block's own variables is computed in the kernel."""

    locals: dict[str, int] = field(default_factory=dict)

    def size(self, value: Size) -> Node:
        if isinstance(value, int) or not any(
            name in self.locals or name == BLOCK for name in size.variables(value)
        ):
            return super().size(value)
        if isinstance(value, str):
            return (
                code.variable("block")
                if value == BLOCK
                else self.load(_LOCALS, constant(self.locals[value], I64))
            )
        a, b, *rest = map(self.size, value.operands)
        if value.op == "select":
            return select(a.differs(0), b, rest[0])
        if value.op in _FUNCTIONS:
            return apply(_FUNCTIONS[value.op], a, b).cast(I64)
        # Only counts of blocks and lengths of lines are divided. They fit in 32 bits, which is far cheaper.
        return apply("quotient" if value.op == "//" else "remainder", a.cast(I32), b.cast(I32)).cast(I64)


class BlockProgram:
    def __init__(self, kernels: Kernels) -> None:
        self.kernels, self.arguments = kernels, _Arguments()
        self.printer = kernels.printer(self.arguments, kernels.routines)
        self.jobs: list[Work] = []
        self._loops = itertools.count()

    def sweep(self, job: Work) -> Sequence[Step]:
        """A step that stands for the job, among those that `launch` takes."""
        self.jobs.append(job)
        return [plan.Launch(str(len(self.jobs) - 1), 1, ())]

    def launch(
        self, storage: Storage, steps: Sequence[Step], blocks: Size, shared: Mapping[str, int]
    ) -> Step:
        self.arguments.locals = {name: number for number, name in enumerate(dict.fromkeys(_variables(steps)))}
        whole = Work(storage)
        whole.parts = self.jobs
        draft = Draft(self.kernels, whole, self.arguments, self.printer)
        program = [self._step(draft, step) for step in steps]
        values = {"program": program, "locals": len(self.arguments.locals), "shared": shared}
        return draft.launch("block", blocks, {}, THREADS, label="transform", **values)

    def _step(self, draft: Draft, step: Step) -> dict[str, Any]:
        """What the template needs of it. `head` is the code that computes its `values`."""
        printer = draft.part()

        def described(
            kind: str, values: Sequence[Size], stores: Sequence[code.Store] = (), **more: Any
        ) -> dict[str, Any]:
            block = printer.block(stores, [self.arguments.size(value) for value in values])
            return {"kind": kind, "head": f"{printer.prologue}\n{block.text}", "sizes": block.results, **more}

        def assign(name: str, value: Node) -> code.Store:
            return code.Store(_LOCALS, constant(self.arguments.locals[name], I64), (value,))

        match step:
            case plan.Set():
                return described("set", [], [assign(step.variable, self.arguments.size(step.value))])
            case plan.While():
                return described(
                    "while", [step.condition], body=[self._step(draft, inner) for inner in step.body]
                )
            case plan.Loop():
                counter, own = f"turn{next(self._loops)}", draft.part()
                count = own.block([assign(step.variable, code.variable(counter))])
                body = [self._step(draft, inner) for inner in step.body]
                return described(
                    "loop", [step.count], counter=counter, counting=f"{own.prologue}\n{count.text}", body=body
                )
            case plan.Launch():
                job, row = self.jobs[int(step.kernel)], draft.part()
                point = row.block(job.stores(job.point(self.arguments, ROW, COLUMN)))
                sizes = [
                    job.when,
                    job.rows,
                    job.first,
                    job.last,
                    size.ceil_log2(job.columns, THREADS.bit_length() - 1),
                ]
                return described("sweep", sizes, prologue=row.prologue, body=point.text)
        raise TypeError(f"a block cannot run {step}")


def _variables(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, plan.Set | plan.Loop):
            yield step.variable
        if isinstance(step, plan.Loop | plan.While):
            yield from _variables(step.body)
