"""Small programs in the forms that the compiler's middle works on."""

from corpus_scenes import after_each_pass
from kairo_tool.api import F32, Program, node, primitives
from kairo_tool.codegen.costs import CpuCosts
from kairo_tool.codegen.fusion import Fusion
from kairo_tool.codegen.kernel import Kernels
from kairo_tool.codegen.planner import make_plan
from kairo_tool.codegen.timing import time_streams
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace

CPU = CpuCosts()


def array(name, *space, dtype=F32):
    return node(primitives.Input(name), dtype, space)


def program_of(*results, **parts):
    """One whose outputs are y0, y1, ..."""
    outputs = (node(primitives.Output(f"y{k}"), v.dtype, v.space, v) for k, v in enumerate(results))
    return Program("S", {"sample_rate": 48000}, tuple(outputs), **parts)


def request_for(body):
    return Request.for_text(f'import "std/nn"\nscene S {{\n{body}\n}}')


def lowered(body):
    *_, program = after_each_pass(request_for(body)).values()
    return program


def plugins():
    return Workspace(request_for(""), Listener()).plugins


def fused(program):
    return Fusion(time_streams(program), Kernels(plugins().kernels, "cpu"))


def planned(body, costs=CPU):
    return make_plan(lowered(body), plugins().kernels, costs)
