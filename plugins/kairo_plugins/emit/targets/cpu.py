"""Kernels for CPUs. A kernel is a numbered task, which the library's own threads share out."""

from collections.abc import Sequence

from kairo_plugins.emit.kernel.work import Work
from kairo_plugins.emit.schedule.plan import Step
from kairo_plugins.emit.schedule.planner import make_plan
from kairo_plugins.emit.targets.host import host_files
from kairo_plugins.emit.targets.kernels import Kernels
from kairo_plugins.emit.vector_math import ROUTINES
from kairo_tool.api import Artifact, Context, Size, primitives, size

PIPELINE = (
    "builtin.module(canonicalize,cse,convert-scf-to-cf,convert-vector-to-llvm,convert-arith-to-llvm,"
    "convert-func-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)"
)
LANES = 8
TASK_COST = 1 << 20
"""Instructions, counted as if they were scalar: enough to be worth waking a thread for."""


def emit_cpu(context: Context, program: primitives.Program) -> Artifact:
    kernels = Kernels(context, "cpu", ROUTINES)
    plan, latency = make_plan(program, _Cpu(kernels))
    kernel_text = kernels.to_llvm(PIPELINE, library_calls=kernels.library_calls)
    host, header = host_files(context, program, plan, kernels.parameters, latency)
    inputs = {"host.ll": host, "kernels.ll": kernel_text}
    text = context.tool("llvm-link", "-S", "--internalize", *inputs, inputs=inputs).stdout
    info = {"signature": {**program.signature, "latency": latency}, "header": header, "kernels": list(kernels.texts)}
    return Artifact("cpu-llvm", program.name, text, program.tables, info)


class _Cpu:
    """How work is split depends only on its shape, so results do not depend on the number of threads."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def map(self, job: Work) -> Sequence[Step]:
        """A task covers a stretch of one row, or a band of whole rows."""
        draft = self.kernels.draft(job)
        values = {"scalar": draft.printer.block(job.stores(draft.point()))}
        sizes: dict[str, Size] = {}
        if job.vectorises:
            point = draft.point(LANES)
            values["vector"] = draft.printer.block(job.stores(point))
            sizes = draft.interior(point)
        cost = values.get("vector", values["scalar"]).cost
        points = 1 << max(TASK_COST // (cost + 8), 1024).bit_length()
        tiles, band = size.ceil_divide(job.columns, points), _rows_a_task(job, points)
        sizes |= {"tile": points, "tiles": tiles, "band": band}
        tasks = size.multiply(tiles, size.ceil_divide(job.rows, band))
        return [draft.launch("map", tasks, sizes, lanes=LANES if job.vectorises else 1, **values)]

    def sequential(self, job: Work) -> Sequence[Step]:
        draft = self.kernels.draft(job)
        values = draft.recurrence()
        band = _rows_a_task(job, TASK_COST // LANES // values["body"].cost)
        return [draft.launch("sequential", size.ceil_divide(job.rows, band), {"band": band}, **values)]


def _rows_a_task(job: Work, points: int) -> Size:
    # Starting a row costs about as much as a few vectors.
    return size.maximum(size.floor_divide(points, size.add(size.maximum(job.columns, 0), 4 * LANES)), 1)
