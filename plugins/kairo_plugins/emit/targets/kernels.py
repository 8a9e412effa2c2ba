"""What the targets share in turning work into kernels."""

import functools
from dataclasses import dataclass, field
from typing import Any

from kairo_plugins.emit.kernel import code
from kairo_plugins.emit.kernel.point import Point
from kairo_plugins.emit.kernel.printer import Printer, Routines
from kairo_plugins.emit.kernel.work import Compute, Work
from kairo_plugins.emit.schedule import plan
from kairo_tool.api import Context, DType, Size, size

ROW = code.variable("row")
COLUMN = code.variable("column", inner=True)


@dataclass
class Kernels:
    """The kernels of one scene, for one target."""

    context: Context
    folder: str
    """Of the target's templates."""
    routines: Routines
    texts: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, list[bool]] = field(default_factory=dict)
    """For each kernel, which of its arguments are addresses."""
    library_calls: dict[str, tuple[DType, int]] = field(default_factory=dict)

    def draft(self, job: Work) -> "Draft":
        arguments = code.Arguments()
        return Draft(self, job, arguments, Printer(arguments, self.routines))

    def to_llvm(self, pipeline: str, outer_module: bool = True, **values: Any) -> str:
        """Lower the whole module through MLIR."""
        module = self.context.render(f"{self.folder}/module.mlir.j2", kernels=self.texts.values(), **values)
        lowered = self.context.tool(
            "mlir-opt", f"--pass-pipeline={pipeline}", "kernels.mlir", inputs={"kernels.mlir": module}
        ).stdout
        flags = ["--mlir-to-llvmir"]
        if not outer_module:
            # Inside the builtin module that mlir-opt prints, a gpu.module would translate to nothing.
            lowered = "\n".join(lowered.strip().splitlines()[1:-1])
            flags.append("--no-implicit-module")
        return self.context.tool(
            "mlir-translate", *flags, "lowered.mlir", inputs={"lowered.mlir": lowered}
        ).stdout


@dataclass
class Draft:
    """One kernel in the making."""

    kernels: Kernels
    job: Work
    arguments: code.Arguments
    printer: Printer

    def point(self, lanes: int = 1, aligned: bool = False) -> Point:
        return self.job.point(self.arguments, ROW, COLUMN, lanes, aligned)

    def interior(self, point: Point) -> dict[str, Size]:
        """The columns that a vector at `point` may cover, once its code has been made."""
        job = self.job
        start = size.minimum(functools.reduce(size.maximum, dict.fromkeys(point.lowest), job.first), job.last)
        return {
            "start": start,
            "stop": size.maximum(
                functools.reduce(size.minimum, dict.fromkeys(point.limits), job.last), start
            ),
        }

    def recurrence(self) -> dict[str, Any]:
        """The template's values for going through a row with the states in registers."""
        job, point = self.job, self.point()
        assert isinstance(job, Compute)
        slots = [job.storage.slots[state] for state in job.kernel.states]
        current = [
            code.variable(f"state{k}", buffer.dtype, inner=True) for k, (buffer, _) in enumerate(slots)
        ]
        final = [code.variable(f"final#{k}", buffer.dtype, inner=True) for k, (buffer, _) in enumerate(slots)]
        saves = [
            code.Store(b, point.slot_offset(row), (value,))
            for (b, row), value in zip(slots, final, strict=True)
        ]
        return {
            "types": [str(buffer.dtype) for buffer, _ in slots],
            "initial": self.printer.block(results=[point.slot(*slot) for slot in slots]).results,
            "body": self.printer.block(*job.advance(point, current)),
            "save": self.printer.block(saves),
        }

    def launch(
        self, template: str, tasks: Size, sizes: dict[str, Size], threads: int = 1, **values: Any
    ) -> plan.Launch:
        """Finish the kernel. `sizes` become i64 values of those names."""
        kernels, job = self.kernels, self.job
        name = f"{job.name}{len(kernels.texts)}"
        sizes = {"rows": job.rows, "first": job.first, "last": job.last} | sizes
        nodes = {key: self.arguments.size(value) for key, value in sizes.items()}
        is_address = [argument in self.arguments.addresses for argument in self.arguments.numbers]
        kernels.texts[name] = kernels.context.render(
            f"{kernels.folder}/{template}.mlir.j2",
            name=name,
            parameters=is_address,
            constants={key: node.value for key, node in nodes.items() if node.value is not None},
            aliases={key: node.attributes[0] for key, node in nodes.items() if node.value is None},
            prologue="\n".join(self.printer.prologue),
            threads=threads,
            **values,
        )
        kernels.parameters[name] = is_address
        kernels.library_calls |= self.printer.library_calls
        runs = size.both(job.when, size.less(0, job.columns))
        return plan.Launch(name, size.select(runs, tasks, 0), tuple(self.arguments.numbers), threads)
