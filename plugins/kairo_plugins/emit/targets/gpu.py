"""Kernels for GPUs, and the plan that a device interprets."""

from collections.abc import Sequence

from kairo_plugins.emit.kernel.work import Work
from kairo_plugins.emit.schedule.plan import Step
from kairo_plugins.emit.schedule.planner import make_plan
from kairo_plugins.emit.targets.kernels import Kernels
from kairo_tool.api import FUNCTIONS, Artifact, Context, Size, primitives, size, walk

PIPELINE = (
    "builtin.module(gpu.module(canonicalize,cse,convert-scf-to-cf,convert-gpu-to-nvvm),"
    "convert-vector-to-llvm,convert-arith-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)"
)
THREADS = 256
LANES = 4
"""Elements a thread: 16 bytes of f32."""
MOST_VECTOR_ACCESSES = 40
"""With more, a thread's vectors would not fit in its registers."""
PASSES_AFTER_SLOW_PROLOGUE = 8


def emit_gpu(context: Context, program: primitives.Program) -> Artifact:
    target = _Gpu(Kernels(context, "gpu", routines={}))
    plan, latency = make_plan(program, target)
    text = target.kernels.to_llvm(PIPELINE, outer_module=False)
    described = plan.to_json() | {"fences": program.fences}
    info = {"signature": {**program.signature, "latency": latency}, "plan": described}
    return Artifact("gpu-llvm", program.name, text, program.tables, info)


class _Gpu:
    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def map(self, job: Work) -> Sequence[Step]:
        """A block covers a stretch of one row, or several short rows."""
        draft = self.kernels.draft(job)
        stores = job.stores(draft.point())
        nodes = list(walk(part for store in stores for part in store.parts))
        accesses = sum(len(store.parts) for store in stores) + sum(n.op.startswith("load") for n in nodes)
        lanes = LANES if job.vectorises and accesses <= MOST_VECTOR_ACCESSES else 1
        values = {"scalar": draft.printer.block(stores)}
        sizes: dict[str, Size] = {}
        if lanes > 1:
            point = draft.point(lanes, aligned=True)
            values["vector"] = draft.printer.block(job.stores(point))
            sizes = draft.interior(point) | {"aligned": size.both(*point.alignment)}

        slow = any(
            n.op in FUNCTIONS and FUNCTIONS[n.op].costly and draft.printer.is_hoisted(n) for n in nodes
        )
        passes = PASSES_AFTER_SLOW_PROLOGUE if slow else 1
        width, bits = _threads_a_row(size.ceil_divide(job.columns, lanes))
        tiles = size.ceil_divide(job.columns, size.multiply(width, lanes * passes))
        blocks = size.multiply(tiles, size.ceil_divide(job.rows, size.floor_divide(THREADS, width)))
        sizes |= {"bits": bits, "tiles": tiles}
        return [draft.launch("map", blocks, sizes, THREADS, lanes=lanes, passes=passes, **values)]

    def sequential(self, job: Work) -> Sequence[Step]:
        """A thread for each row, and one warp a block, to spread few rows over the whole GPU."""
        draft = self.kernels.draft(job)
        return [draft.launch("sequential", size.ceil_divide(job.rows, 32), {}, 32, **draft.recurrence())]


def _threads_a_row(wanted: Size) -> tuple[Size, Size]:
    """A power of two, and its logarithm."""
    width: Size = THREADS
    bits: Size = THREADS.bit_length() - 1
    for fewer in (6, 5, 3, 0):
        enough = size.less(wanted, 2**fewer + 1)
        width, bits = size.select(enough, 2**fewer, width), size.select(enough, fewer, bits)
    return width, bits
