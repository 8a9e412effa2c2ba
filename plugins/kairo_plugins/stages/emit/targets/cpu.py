"""Kernels for CPUs. A kernel is a numbered task, which the library's own threads share out."""

from collections.abc import Sequence
from typing import Any

from kairo_plugins.stages.emit.fourier.algorithm import Fourier
from kairo_plugins.stages.emit.fourier.lines import Lines
from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.folds import FoldLayers, FoldLayersInMemory, FoldRows
from kairo_plugins.stages.emit.kernel.polyphase import choose_filter
from kairo_plugins.stages.emit.kernel.products import Multiplication
from kairo_plugins.stages.emit.kernel.work import Compute, Work
from kairo_plugins.stages.emit.schedule.filtering import filter_steps
from kairo_plugins.stages.emit.schedule.flows import Flow
from kairo_plugins.stages.emit.schedule.plan import Level, Step
from kairo_plugins.stages.emit.schedule.planner import make_plan
from kairo_plugins.stages.emit.schedule.storage import Storage
from kairo_plugins.stages.emit.targets.cpu_lines import cpu_lines
from kairo_plugins.stages.emit.targets.cpu_product import CpuProduct
from kairo_plugins.stages.emit.targets.cpu_scan import CpuScan
from kairo_plugins.stages.emit.targets.cpu_sweep import sweep
from kairo_plugins.stages.emit.targets.cpu_volumes import reach_of, volume_steps
from kairo_plugins.stages.emit.targets.host import host_files
from kairo_plugins.stages.emit.targets.kernels import Draft, Kernels
from kairo_plugins.stages.emit.vector_math import ROUTINES
from kairo_tool.api import Artifact, Context, Node, Pass, Size, primitives, size

PIPELINE = (
    "builtin.module(canonicalize,cse,convert-scf-to-cf,convert-vector-to-llvm,convert-arith-to-llvm,"
    "convert-func-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)"
)
VECTOR_BYTES = 32
LANES = 8
MOST_DOUBLED_NODES, MOST_DOUBLED_ACCESSES = 120, 16
SLOWEST_RATE_FOR_LANES = 4000
LAYER_TILE = 2048
"""The partial results that a task adds to again and again, so they must stay in the cache."""
TASK_COST = 1 << 20
"""Instructions, counted as if they were scalar: enough to be worth waking a thread for."""


def emit_cpu(context: Context, program: primitives.Program, passes: Sequence[Pass]) -> Artifact:
    kernels = Kernels(context, "cpu", ROUTINES)
    planned = make_plan(program, _Cpu(kernels))
    host, header = host_files(context, program, planned, kernels.entries)
    inputs = {"host.ll": host, "kernels.ll": kernels.to_llvm(passes, PIPELINE)}
    text = context.tool("llvm-link", "-S", "--internalize", *inputs, inputs=inputs).stdout
    info = {"signature": planned.signature, "header": header, "kernels": list(kernels.texts)}
    return Artifact("cpu-llvm", program.name, text, planned.tables, info)


class _Cpu:
    """How work is split depends only on its shape, so results do not depend on the number of threads."""

    vector_bytes = VECTOR_BYTES
    layers: type[FoldLayers] = FoldLayersInMemory

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels
        self.fourier: Fourier | None = None

    def map(self, job: Work, in_order: bool = False, together: Size = 1) -> Sequence[Step]:
        """A task covers a stretch of one row, or a band of whole rows: a multiple of `together`."""
        if type(job) is Compute and reach_of(job):
            return volume_steps(self.kernels, job)
        draft = self.kernels.draft(job)
        lanes = LANES if in_order else _lanes(draft)
        run = draft.run(job.stores, draft.point(lanes) if job.vectorises else None)
        points = 1 << max(TASK_COST // ((run.vector or run.scalar).cost + 8), 1024).bit_length()
        tile = size.maximum(job.columns, 1) if in_order else points
        tile = tile if together == 1 else LAYER_TILE
        tiles, band = size.ceil_divide(job.columns, tile), size.round_up(_rows_a_task(job, points), together)
        tasks = size.multiply(tiles, size.ceil_divide(job.rows, band))
        sizes: dict[str, Size] = {"tile": tile, "tiles": tiles, "band": band}
        return [draft.launch("map", tasks, sizes, lanes=lanes, run=run, in_order=in_order)]

    def sequential(self, job: Work) -> Sequence[Step]:
        draft = self.kernels.draft(job)
        values = draft.recurrence()
        band = _rows_a_task(job, TASK_COST // 4 // (values["along"].body.cost + 1))
        return [draft.launch("sequential", size.ceil_divide(job.rows, band), {"band": band}, **values)]

    def recurrence(self, job: Compute) -> Sequence[Step]:
        """Instances can be lanes if all that they carry is in registers. At a slow rate it does not pay."""
        reads_own_past = any(
            v.op == "tap" or (v.op == "shift" and v.operands[0].op == "loopback") for v in job.nodes
        )
        slow = not job.window or job.window.timing.rate < SLOWEST_RATE_FOR_LANES
        return self.sequential(job) if reads_own_past or slow else self.scan(job)

    def window(self, job: Work, width: int) -> Sequence[Step]:
        """A row's vectors are computed in order, so each may read what those before it stored."""
        job.vectorises &= width >= LANES
        return self.map(job, in_order=True)

    def stencil(self, job: Compute, flow: Flow) -> Sequence[Step]:
        if (reach := reach_of(job)) > 1:
            return [flow.step_by_step(self.map(job))]
        # It works within the cache, so unlike a map it gains from wider vectors.
        job.versions = tuple(Level)
        draft = self.kernels.draft(job)
        lanes = _lanes(draft)
        return sweep(draft, draft.run(job.stores, draft.point(lanes), ends=reach > 0), lanes, flow, job.nodes)

    def product(self, job: Multiplication) -> Sequence[Step]:
        return CpuProduct(self.kernels, job, self.map).steps()

    def scan(self, job: Compute) -> Sequence[Step]:
        return CpuScan(self, self.kernels, job, LANES).steps()

    def polyphase(self, storage: Storage, value: Node) -> Sequence[Step]:
        job = choose_filter(storage, value, VECTOR_BYTES // value.dtype.size)
        return filter_steps(job, self.map, self.sequential)

    def lines(self, storage: Storage, job: Lines) -> Sequence[Step]:
        self.fourier = self.fourier or Fourier(storage, self)
        return cpu_lines(self.fourier, job)

    def chunk(self, is_delicate: bool) -> int:
        return 256 if is_delicate else 4096

    def fold_layers(self, job: FoldLayers) -> Sequence[Step]:
        return self.map(job, together=job.turns)

    def fold_rows(self, job: FoldRows) -> Sequence[Step]:
        draft, fold, lanes = self.kernels.draft(job), job.operation, 2 * LANES if job.vectorises else 1
        printer, point, single = draft.part(), draft.point(lanes), draft.point()
        start = [code.splat(fold.identity, lanes)]
        vectors = draft.loop(
            "vector", start, lambda sums: ([], [fold(sums[0], job.source.value(point))]), printer
        )
        start = [fold.across_lanes(vectors.results[0])]
        edges = draft.loop(
            "edge", start, lambda sums: ([], [fold(sums[0], job.source.value(single))]), printer
        )
        save = printer.block([job.store(single, code.variable("piece"), edges.results[0])])
        interior = dict(zip(("start", "stop"), draft.interior(point, printer), strict=True))

        points = TASK_COST // (vectors.body.cost + 8)
        band = size.maximum(
            size.floor_divide(points, size.add(size.minimum(job.columns, job.chunk), 4 * LANES)), 1
        )
        sizes = {"band": band, "pieces": job.pieces, "chunks": job.chunks, "chunk": job.chunk, "lanes": lanes}
        values: dict[str, Any] = {
            "prologue": printer.prologue,
            "vectors": vectors,
            "edges": edges,
            "save": save,
            **interior,
        }
        return [draft.launch("fold", size.ceil_divide(job.pieces, band), sizes, **values)]


def _lanes(draft: Draft) -> int:
    """Two vectors at a time hide each other's latency, unless they crowd each other out of the registers."""
    nodes, accesses = draft.survey()
    return LANES if len(nodes) > MOST_DOUBLED_NODES or accesses > MOST_DOUBLED_ACCESSES else 2 * LANES


def _rows_a_task(job: Work, points: int) -> Size:
    # Starting a row costs about as much as a few vectors.
    return size.maximum(size.floor_divide(points, size.add(size.maximum(job.columns, 0), 4 * LANES)), 1)
