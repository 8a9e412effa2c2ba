"""All that a plugin may import. `docs/plugins.md` says how the parts fit together."""

from kairo_tool import graph
from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.hooks import VERSION, hookimpl
from kairo_tool.engine.passes import Pass, PassOptions
from kairo_tool.engine.run_passes import IrError, LlvmTarget, run_on_llvm, run_on_mlir
from kairo_tool.engine.stage import Context, Options, Settings, Stage
from kairo_tool.errors import KairoError, did_you_mean, suggest
from kairo_tool.ir import construct, declared, masks, primitives, regions, scenes, size
from kairo_tool.ir.array_builder import as_size
from kairo_tool.ir.builder import Builder, zero_like
from kairo_tool.ir.dtype import BOOL, F16, F32, F64, I32, I64, DType
from kairo_tool.ir.functions import FUNCTIONS
from kairo_tool.ir.matrix_builder import flagged, flags
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.ir.mlir.writer import write_scene
from kairo_tool.ir.node import (
    Complex,
    Node,
    Vector,
    apply,
    broadcast,
    constant,
    interpolate,
    mul_add,
    node,
    polynomial,
    select,
    walk,
)
from kairo_tool.ir.op import PLACE, STEPS, UNIQUE, Attribute, Op, Operand, Site, Spread, same_unit
from kairo_tool.ir.ranges import Range
from kairo_tool.ir.reference import Run, aligned
from kairo_tool.ir.scenes import Value
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Clock, Pace, Rate, Space, clock_of, common_space, sizes_of
from kairo_tool.ir.sparsity import Cost, Groups, Known, Sparsity
from kairo_tool.ir.transform_builder import LEAST_WEIGHT, LONGEST_TRANSFORM
from kairo_tool.ir.types import (
    Batch,
    Cut,
    Element,
    Field,
    Mismatch,
    Scalar,
    Spectrum,
    Stream,
    Strength,
    Tensor,
    Type,
    common_type,
    is_timed,
    shape_of,
    to_be_extended,
)
from kairo_tool.runtime.cpp_names import demangle, plain_name
from kairo_tool.runtime.driver import Device, Driver, Kernels, Memory
from kairo_tool.runtime.executor import SceneFiles
from kairo_tool.runtime.ptx_declarations import kernel_signatures
from kairo_tool.tools.editor.module import Builder as LlvmBuilder
from kairo_tool.tools.editor.module import Module as LlvmModule
from kairo_tool.tools.editor.values import Function as LlvmFunction
from kairo_tool.tools.editor.values import Type as LlvmType
from kairo_tool.tools.editor.values import Value as LlvmValue
from kairo_tool.tools.pins import Package
from kairo_tool.tools.process import ToolError
from kairo_tool.units import Unit, parse_quantity
from kairo_tool.verify.testing import assert_matches_reference

__all__ = [  # noqa: RUF022 - grouped by use
    "VERSION",
    "hookimpl",
    # Errors
    "CompileError", "Diagnostic", "KairoError", "Mismatch", "Span", "did_you_mean", "suggest",
    # Defining an op
    "UNIQUE", "Attribute", "Op", "Operand", "Run", "Site", "Spread", "Unit", "Value", "aligned", "same_unit",
    "Batch", "Cut", "Element", "Field", "Strength", "Scalar", "Spectrum", "Stream", "Tensor", "Type",
    "common_type", "is_timed", "shape_of", "PLACE", "STEPS", "Range",
    "BOOL", "F16", "F32", "F64", "I32", "I64", "DType",
    # Its sparsity
    "Cost", "Groups", "Known", "Sparsity", "flagged", "masks",
    # Expanding it
    "Builder", "Clock", "Complex", "Node", "Pace", "Rate", "Size", "Space", "Vector", "size",
    "apply", "broadcast", "clock_of", "common_space", "constant", "mul_add", "polynomial", "select",
    "as_size", "interpolate", "sizes_of", "zero_like", "LEAST_WEIGHT", "LONGEST_TRANSFORM",
    # Writing a stage
    "Artifact", "Context", "Options", "Package", "Settings", "Stage", "ToolError",
    # Writing a pass, and running passes
    "LlvmBuilder", "LlvmFunction", "LlvmModule", "LlvmType", "LlvmValue", "Pass",
    "IrError", "LlvmTarget", "PassOptions", "run_on_llvm", "run_on_mlir",
    # Writing a device
    "Device", "Driver", "Kernels", "Memory", "SceneFiles",
    # Testing
    "assert_matches_reference",
    # Making and reading the IR between the built-in stages
    "FUNCTIONS", "construct", "declared", "flags", "graph", "node", "parse_quantity", "primitives",
    "read_scenes", "regions", "scenes", "to_be_extended", "walk", "write_scene",
    # Reading PTX
    "demangle", "kernel_signatures", "plain_name",
]  # fmt: skip
