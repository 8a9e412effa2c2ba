"""Steps of a plan as one kernel. Each block runs them all, with variables of its own. In place of a launch
its threads sweep over the work's points, and meet at a barrier."""

from collections.abc import Sequence

from kairo_tool.api import BLOCK, THREAD, GpuEmitter, Size, Work, apply, place_in_row, plan, size

BLOCK_NUMBER = "$block"


class BlockProgram:
    def __init__(self, emitter: GpuEmitter) -> None:
        self.emitter, self.code, self._works = emitter, emitter.code(), list[Work]()

    def sweep(self, work: Work) -> Sequence[plan.Step]:
        """A step that stands for the work, among those that `launch` takes."""
        self._works.append(work)
        return [plan.Launch(str(len(self._works) - 1), 1, ())]

    def launch(self, steps: Sequence[plan.Step], blocks: Size) -> plan.Step:
        code = self.code
        names = (step.variable for step in plan.nested_steps(steps) if isinstance(step, plan.Set | plan.Loop))
        code.bound |= {
            BLOCK_NUMBER: BLOCK,
            **{name: code.variable(code.size(0)) for name in dict.fromkeys(names)},
        }
        self._run(steps)
        return self.emitter.launch(code, "transform", blocks, self.emitter.costs.threads)

    def _run(self, steps: Sequence[plan.Step]) -> None:
        """Every condition is the same for all threads of a block."""
        code = self.code
        for step in steps:
            match step:
                case plan.Set(variable, value):
                    code.assign([code.size(variable)], [code.size(value)])
                case plan.While(condition, body):
                    with code.repeat_while(code.size(condition).differs(0)):
                        self._run(body)
                case plan.Loop(variable, count, body):
                    with code.loop(0, count) as turn:
                        code.assign([code.size(variable)], [turn])
                        self._run(body)
                case plan.Launch(number):
                    self._sweep(self._works[int(number)])
                case _:
                    raise TypeError(f"a block cannot run {step}")

    def _sweep(self, work: Work) -> None:
        code, threads = self.code, self.emitter.costs.threads
        with code.when(code.size(work.when).differs(0)):
            bits = code.size(size.ceil_log2(work.columns, threads.bit_length() - 1))
            top, x, across = place_in_row(THREAD, bits)
            with (
                code.loop(top, work.rows, apply("shift_right", threads, bits)) as row,
                code.loop(code.size(work.first) + x, work.last, across) as column,
            ):
                work.emit(work.point(code, row, column))
            code.barrier()
