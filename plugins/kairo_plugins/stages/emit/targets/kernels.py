"""What the targets share in turning work into kernels."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kairo_plugins.stages.emit.kernel import code, locations
from kairo_plugins.stages.emit.kernel.locations import unmarked
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.printer import Block, Printer, Routines, type_name
from kairo_plugins.stages.emit.kernel.work import Work
from kairo_plugins.stages.emit.schedule import plan
from kairo_tool.api import Context, DType, Node, Pass, Size, apply, run_on_mlir, select, size, walk

ROW = code.variable("row")
COLUMN = code.variable("column", inner=True)
_UNNAMED = "UNNAMED_KERNEL"


@dataclass(frozen=True)
class Entry:
    """How a kernel is called."""

    addresses: list[bool]
    """Which of its arguments are pointers."""
    versions: tuple[plan.Level, ...]
    decays: bool


@dataclass
class Kernels:
    """The kernels of one scene, for one target."""

    context: Context
    folder: str
    """Of the target's templates."""
    routines: Routines
    printer: type[Printer] = Printer
    vendor: str = ""
    """Of a GPU, if the kernels may use what only it has."""
    shared_bytes: int = 0
    """The most that a block of a GPU may have."""
    has_lines: bool = False
    """Whether the code tells which line of the source it is for."""
    texts: dict[str, str] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    library_calls: dict[str, tuple[DType, int]] = field(default_factory=dict)

    def draft(self, job: Work) -> "Draft":
        arguments = code.Arguments(places={} if self.has_lines else None)
        return Draft(self, job, arguments, self.printer(arguments, self.routines))

    def add(self, label: str, text: str, entry: Entry) -> str:
        """Gives the kernel's name. Launches that differ only in their arguments share one."""
        bare = unmarked(text)
        for name, known in self.texts.items():
            if self.entries[name] == entry and unmarked(known) == bare.replace(_UNNAMED, name):
                return name
        name = f"{label}{len(self.texts)}"
        self.texts[name], self.entries[name] = text.replace(_UNNAMED, name), entry
        return name

    def to_mlir(self, passes: Sequence[Pass]) -> str:
        template = f"{self.folder}/module.mlir.j2"
        module = self.context.render(template, kernels=self.texts.values(), library_calls=self.library_calls)
        self.context.keep_ir(f"{self.context.goal}.kernels.mlir", module)
        return run_on_mlir(
            self.context, locations.located(self.context, module) if self.has_lines else module, passes
        )

    def to_llvm(self, passes: Sequence[Pass], pipeline: str, outer_module: bool = True) -> str:
        """Lower the whole module through MLIR."""
        tool, module = self.context.tool, self.to_mlir(passes)
        flags = [f"--pass-pipeline={pipeline}"]
        if self.has_lines:
            flags = [f"{flags[0].removesuffix(')')},{locations.TO_DEBUG_INFO})", *locations.KEEP_LOCATIONS]
        lowered = tool("mlir-opt", *flags, "kernels.mlir", inputs={"kernels.mlir": module}).stdout
        flags = ["--mlir-to-llvmir"]
        if not outer_module:
            # Inside the builtin module that mlir-opt prints, a gpu.module would translate to nothing.
            lowered = "\n".join(lowered.strip().splitlines()[1:-1])
            flags.append("--no-implicit-module")
        return tool("mlir-translate", *flags, "lowered.mlir", inputs={"lowered.mlir": lowered}).stdout


@dataclass(frozen=True)
class Loop:
    """An `scf.for` that carries the values `%NAME0`, `%NAME1`, ... and gives `%NAME#0`, `%NAME#1`, ..."""

    name: str
    types: list[str]
    initial: Block
    body: Block
    results: list[Node]


@dataclass(frozen=True)
class Run:
    """The code for a stretch of a row: vectors from the column `start` to `stop`, single points outside."""

    prologue: str
    scalar: Block
    vector: Block | None
    start: str
    stop: str
    repeatable: bool = True
    ends: tuple[Block, ...] = ()
    """A whole row's first vector and last. The last leaves the columns before `%done` as they are."""


@dataclass
class Draft:
    """One kernel in the making."""

    kernels: Kernels
    job: Work
    arguments: code.Arguments
    printer: Printer

    def point(self, lanes: int = 1, aligned: bool = False) -> Point:
        return self.job.point(self.arguments, ROW, COLUMN, lanes, aligned)

    def part(self) -> Printer:
        """A printer for a region of the kernel that has its own `%row`."""
        return self.kernels.printer(self.arguments, self.kernels.routines, self.printer)

    def survey(self) -> tuple[list[Node], int]:
        """The job's code at a single point, and how many numbers that loads and stores."""
        parts = [part for store in self.job.stores(self.point()) for part in store.parts]
        nodes = list(walk(parts))
        return nodes, len(parts) + sum(value.op.startswith("load") for value in nodes)

    def run(
        self, stores: Callable[[Point], Sequence[code.Store]], vector_point: Point | None, ends: bool = False
    ) -> Run:
        job, printer = self.job, self.part()
        scalar = printer.block(stores(self.point()))
        vector = printer.block(stores(vector_point)) if vector_point else None
        start, stop = self.interior(vector_point, printer)
        blocks = self._ends(stores, vector_point.lanes, printer) if ends and vector_point else ()
        return Run(printer.prologue, scalar, vector, start, stop, job.repeatable, blocks)

    def _ends(
        self, stores: Callable[[Point], Sequence[code.Store]], lanes: int, printer: Printer
    ) -> tuple[Block, ...]:
        points = [replace(self.point(lanes), side=side) for side in (-1, 1)]
        first, last = map(stores, points)
        if any(point.lowest or point.limits for point in points):
            return ()
        is_done = points[1].index(-1) < code.variable("done", inner=True)

        def blended(store: code.Store) -> code.Store:
            old = (self.arguments.load(store.buffer, store.offset, k, lanes) for k in range(len(store.parts)))
            return replace(store, parts=tuple(map(select, itertools.repeat(is_done), old, store.parts)))

        return printer.block(first), printer.block(last if self.job.repeatable else list(map(blended, last)))

    def interior(self, point: Point | None, printer: Printer) -> list[str]:
        """The columns from and up to which the code made for that point holds. `printer` is the row's."""
        lowest, limits = (point.lowest, point.limits) if point else ([], [])
        start = functools.reduce(size.maximum, _sizes(lowest), self.job.first)
        start = size.minimum(start, self.job.last)
        stop = size.maximum(functools.reduce(size.minimum, _sizes(limits), self.job.last), start)
        bounds = [self.arguments.size(start), self.arguments.size(stop)]
        for k, (function, given) in enumerate((("max", lowest), ("min", limits))):
            for bound in dict.fromkeys(bound for bound in given if isinstance(bound, Node)):
                bounds[k] = apply(function, bounds[k], bound)
        return printer.block(results=bounds).results

    def loop(
        self,
        name: str,
        initial: Sequence[Node],
        advance: Callable[[list[Node]], tuple[Sequence[code.Store], Sequence[Node]]],
        printer: Printer | None = None,
    ) -> Loop:
        def named(pattern: str) -> list[Node]:
            return [
                code.variable(pattern.format(k), v.dtype, code.lanes_of(v), inner=True)
                for k, v in enumerate(initial)
            ]

        printer = printer or self.printer
        first = printer.block(results=initial)
        stores, following = advance(named(name + "{}"))
        following = [code.splat(new, code.lanes_of(old)) for new, old in zip(following, initial, strict=True)]
        types = [type_name(value.dtype, code.lanes_of(value)) for value in initial]
        return Loop(name, types, first, printer.block(stores, following), named(name + "#{}"))

    def recurrence(self) -> dict[str, Any]:
        """The template's values for going along a row with the job's states in registers."""
        job, point, printer = self.job, self.point(), self.part()
        (start,) = printer.block(results=[job.first_column(point)]).results
        loop = self.loop("state", job.begin(point), functools.partial(job.advance, point), printer)
        save = printer.block(job.end(point, loop.results))
        return {
            "row_prologue": printer.prologue,
            "from": start,
            "along": loop,
            "save": save,
            "blocked": job.sums,
        }

    def launch(
        self, template: str, tasks: Size, sizes: dict[str, Size], threads: int = 1, **values: Any
    ) -> plan.Launch:
        """Finish the kernel. `sizes` become i64 values of those names."""
        kernels, job = self.kernels, self.job
        label = values.pop("label", None) or job.name
        sizes = {"rows": job.rows, "first": job.first, "last": job.last} | sizes
        named = self.printer.block(results=[self.arguments.size(value) for value in sizes.values()]).results
        addresses = [argument in self.arguments.addresses for argument in self.arguments.numbers]
        text = kernels.context.render(
            f"{kernels.folder}/{template}.mlir.j2",
            head={
                "name": _UNNAMED,
                "addresses": addresses,
                "prologue": self.printer.prologue,
                "threads": threads,
                "in_place": job.in_place,
                "vendor": kernels.vendor,
                "views": self.printer.views,
            },
            sizes=dict(zip(sizes, named, strict=True)),
            **values,
        )
        text = locations.kernel_mark(job.source_place) + text if kernels.has_lines else text
        name = kernels.add(label, text, Entry(addresses, job.versions, job.decays))
        kernels.library_calls |= self.printer.library_calls
        return plan.Launch(name, size.select(job.is_due, tasks, 0), tuple(self.arguments.numbers), threads)


def _sizes(bounds: Sequence[Size | Node]) -> list[Size]:
    return list(dict.fromkeys(bound for bound in bounds if not isinstance(bound, Node)))
