"""Kernels for GPUs, and the plan that a device interprets."""

import functools
from collections.abc import Sequence

from kairo_plugins.stages.emit.fourier.algorithm import Fourier
from kairo_plugins.stages.emit.fourier.lines import Lines
from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.folds import FoldLayers, FoldLayersInRegisters, FoldRows
from kairo_plugins.stages.emit.kernel.polyphase import choose_filter
from kairo_plugins.stages.emit.kernel.products import Multiplication
from kairo_plugins.stages.emit.kernel.shader_printer import ShaderPrinter
from kairo_plugins.stages.emit.kernel.work import Compute, Work
from kairo_plugins.stages.emit.schedule.filtering import filter_steps
from kairo_plugins.stages.emit.schedule.flows import Flow
from kairo_plugins.stages.emit.schedule.plan import Step
from kairo_plugins.stages.emit.schedule.planner import make_plan
from kairo_plugins.stages.emit.schedule.storage import Buffer, Storage
from kairo_plugins.stages.emit.targets.gpu_lines import gpu_lines
from kairo_plugins.stages.emit.targets.gpu_product import GpuProduct
from kairo_plugins.stages.emit.targets.gpu_scan import GpuScan
from kairo_plugins.stages.emit.targets.kernels import COLUMN, Kernels
from kairo_plugins.stages.emit.vector_math import ROUTINES
from kairo_tool.api import FUNCTIONS, Artifact, Context, Node, Pass, Size, primitives, size, walk

PIPELINE = (
    "builtin.module(gpu.module(canonicalize,cse,convert-scf-to-cf,convert-gpu-to-nvvm),"
    "convert-vector-to-llvm,convert-arith-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)"
)
WARP = 32
THREADS = 256
LANES = 4
"""Elements a thread: 16 bytes of f32."""
MOST_VECTOR_ACCESSES = 40
"""With more, a thread's vectors would not fit in its registers."""
MOST_PASSES = 8
"""A thread takes several stretches of its row, to spread the cost of finding its place."""
THREADS_TO_FILL_A_GPU = 2**18
FOLDED_BY_A_THREAD = 16


def emit_gpu(context: Context, program: primitives.Program, passes: Sequence[Pass]) -> Artifact:
    """LLVM IR for NVIDIA's GPUs; or MLIR for any other, with pointers or as shaders, which have none."""
    kernels = {
        "gpu-llvm": Kernels(context, "gpu", {}, vendor="nvidia", shared_bytes=48 * 1024),
        "gpu-mlir": Kernels(context, "gpu", {}, shared_bytes=48 * 1024),
        "shader-mlir": Kernels(context, "gpu", ROUTINES, ShaderPrinter, shared_bytes=32 * 1024),
    }[context.goal]
    kernels.has_lines = bool(kernels.vendor and context.option("nvptx", "line_info") and context.spans)
    planned = make_plan(program, _Gpu(kernels))
    info = {"signature": planned.signature, "plan": planned.plan.to_json() | {"fences": program.fences}}
    text = (
        kernels.to_llvm(passes, PIPELINE, outer_module=False) if kernels.vendor else kernels.to_mlir(passes)
    )
    return Artifact(context.goal, program.name, text, planned.tables, info)


class _Gpu:
    vector_bytes = 0
    layers: type[FoldLayers] = FoldLayersInRegisters

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels
        self.fourier: Fourier | None = None

    def map(self, job: Work) -> Sequence[Step]:
        """A block covers a stretch of one row, or several short rows."""
        draft = self.kernels.draft(job)
        nodes, accesses = draft.survey()
        vectorises = job.vectorises and self.kernels.printer.has_vectors
        lanes = LANES if vectorises and accesses <= MOST_VECTOR_ACCESSES else 1
        point = draft.point(lanes, aligned=True)
        run = draft.run(job.stores, point if lanes > 1 else None)

        costly = (value for value in nodes if value.op in FUNCTIONS and FUNCTIONS[value.op].costly)
        has_slow_prologue = any(COLUMN not in walk([value]) for value in costly)
        width, bits = _threads_a_row(size.ceil_divide(job.columns, lanes))
        spans = size.ceil_divide(job.columns, size.multiply(width, lanes))
        spare = size.floor_divide(size.multiply(job.rows, job.columns), lanes * THREADS_TO_FILL_A_GPU)
        passes = MOST_PASSES if has_slow_prologue else size.minimum(spare, MOST_PASSES)
        passes = size.maximum(size.minimum(passes, spans), 1)
        tiles = size.ceil_divide(spans, passes)
        blocks = size.multiply(tiles, size.ceil_divide(job.rows, size.floor_divide(THREADS, width)))
        sizes = {"bits": bits, "tiles": tiles, "passes": passes, "aligned": size.both(*point.alignment)}
        return [draft.launch("map", blocks, sizes, THREADS, lanes=lanes, run=run)]

    def sequential(self, job: Work, threads: int = WARP) -> Sequence[Step]:
        """A thread for each row. Small blocks spread few rows over the whole GPU."""
        draft = self.kernels.draft(job)
        return [
            draft.launch("sequential", size.ceil_divide(job.rows, threads), {}, threads, **draft.recurrence())
        ]

    def recurrence(self, job: Compute) -> Sequence[Step]:
        return self.sequential(job)

    def window(self, job: Work, width: int) -> Sequence[Step]:
        """A block for each row."""
        draft = self.kernels.draft(job)
        threads = min(-(-width // WARP) * WARP, 2 * THREADS)
        return [draft.launch("window", job.rows, {"width": width}, threads, run=draft.run(job.stores, None))]

    def stencil(self, job: Compute, flow: Flow) -> Sequence[Step]:
        return [flow.step_by_step(self.map(job))]

    def product(self, job: Multiplication) -> Sequence[Step]:
        return GpuProduct(self.kernels, job).steps()

    def scan(self, job: Compute) -> Sequence[Step]:
        return GpuScan(self, self.kernels, job).steps()

    def polyphase(self, storage: Storage, value: Node) -> Sequence[Step]:
        job = choose_filter(storage, value, lanes=1)
        return filter_steps(job, self.map, functools.partial(self.sequential, threads=THREADS // 2))

    def lines(self, storage: Storage, job: Lines) -> Sequence[Step]:
        self.fourier = self.fourier or Fourier(storage, self)
        return gpu_lines(self.kernels, self.fourier, job)

    def chunk(self, is_delicate: bool) -> int:
        return FOLDED_BY_A_THREAD * THREADS

    def fold_layers(self, job: FoldLayers) -> Sequence[Step]:
        return self.sequential(job, THREADS)

    def fold_rows(self, job: FoldRows) -> Sequence[Step]:
        draft, fold = self.kernels.draft(job), job.operation
        printer, point = draft.part(), draft.point()
        thread, x, width, wanted, piece = map(code.variable, ("thread", "x", "width", "wanted", "piece"))
        own = draft.loop(
            "own", [fold.identity], lambda sums: ([], [fold(sums[0], job.source.value(point))]), printer
        )

        shared = Buffer("%sums", 0, fold.dtype)
        partner = draft.arguments.load(shared, thread ^ (width >> (COLUMN + 1)))
        halve = draft.loop("half", own.results, lambda sums: ([], [fold(sums[0], partner)]), printer)
        publish = printer.block(
            [code.Store(shared, thread, (code.variable("half0", fold.dtype, inner=True),))]
        )
        save = printer.block(
            [job.store(point, piece, halve.results[0], when=x.equal(0) & wanted.equal(piece))]
        )

        along, bits = _threads_a_row(size.ceil_divide(size.minimum(job.columns, job.chunk), 4))
        sizes = {"bits": bits, "pieces": job.pieces, "chunks": job.chunks, "chunk": job.chunk}
        values = {"prologue": printer.prologue, "own": own, "halve": halve, "publish": publish, "save": save}
        blocks = size.ceil_divide(job.pieces, size.floor_divide(THREADS, along))
        return [
            draft.launch(
                "fold", blocks, sizes, THREADS, shared={shared.address: THREADS * fold.dtype.size}, **values
            )
        ]


def _threads_a_row(wanted: Size) -> tuple[Size, Size]:
    """A power of two, and its logarithm."""
    width: Size = THREADS
    bits: Size = THREADS.bit_length() - 1
    for fewer in (6, 5, 3, 0):
        enough = size.less(wanted, 2**fewer + 1)
        width, bits = size.select(enough, 2**fewer, width), size.select(enough, fewer, bits)
    return width, bits
