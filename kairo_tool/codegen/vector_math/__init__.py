"""C's math functions as branch-free graphs, which vectorise like any other arithmetic.

Each is within 4 ulp for f32 and f64, whether `mul_add` is fused or not: a product that has to be
exact is made of factors short enough not to round. Besides cheap functions, selects and casts, a
graph may hold the nodes that `rarely` makes.
"""

from collections.abc import Callable

from kairo_tool.codegen.vector_math.arctangent import atan2
from kairo_tool.codegen.vector_math.exponential import erf, exp, expm1, tanh
from kairo_tool.codegen.vector_math.logarithm import log, log1p, log10
from kairo_tool.codegen.vector_math.power import power
from kairo_tool.codegen.vector_math.rounding import floor, fmod
from kairo_tool.codegen.vector_math.trigonometric import cos, sin, tan
from kairo_tool.ir.node import Node

ROUTINES: dict[str, Callable[..., Node]] = {
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "tanh": tanh,
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "log10": log10,
    "erf": erf,
    "pow": power,
    "atan2": atan2,
    "fmod": fmod,
    "floor": floor,
}
