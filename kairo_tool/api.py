"""All that a plugin may import. `docs/plugins.md` says how the parts fit together.

Names that are not in `__all__` are for the built-in plugins, and may change between releases.
"""

from kairo_tool import graph as graph
from kairo_tool.codegen import plan
from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.checks import distinct_instances as distinct_instances
from kairo_tool.codegen.costs import MOST_DIRECT_TAPS as MOST_DIRECT_TAPS
from kairo_tool.codegen.costs import SUMMED_AT_ONCE as SUMMED_AT_ONCE
from kairo_tool.codegen.costs import CpuCosts, GpuCosts, Level
from kairo_tool.codegen.cpu import CpuEmitter
from kairo_tool.codegen.emitter import COLUMN as COLUMN
from kairo_tool.codegen.emitter import ROW as ROW
from kairo_tool.codegen.emitter import Emitter
from kairo_tool.codegen.emitter import instructions_for as instructions_for
from kairo_tool.codegen.emitter import written_aside as written_aside
from kairo_tool.codegen.flows import Flow
from kairo_tool.codegen.fusion import Fusion
from kairo_tool.codegen.gpu import GpuEmitter
from kairo_tool.codegen.gpu import corner_of_block as corner_of_block
from kairo_tool.codegen.gpu import place_in_row as place_in_row
from kairo_tool.codegen.gpu import with_aligned_loads as with_aligned_loads
from kairo_tool.codegen.groups import Body, Group, Placement, Repeat, Schedule
from kairo_tool.codegen.groups import bodies_in as bodies_in
from kairo_tool.codegen.groups import groups_in as groups_in
from kairo_tool.codegen.kernel import Kernel
from kairo_tool.codegen.loops import instructions as instructions
from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.code import ARCHITECTURE as ARCHITECTURE
from kairo_tool.codegen.loops.code import BLOCK, TASK, THREAD, WORKER, Code, divided, share
from kairo_tool.codegen.loops.code import divided_in_32_bits as divided_in_32_bits
from kairo_tool.codegen.loops.code import unravelled as unravelled
from kairo_tool.codegen.loops.statements import AsyncCopy as AsyncCopy
from kairo_tool.codegen.loops.statements import AwaitCopies as AwaitCopies
from kairo_tool.codegen.loops.statements import Function, Prefetch, Store
from kairo_tool.codegen.mlir.gpu import GpuLegaliser as GpuLegaliser
from kairo_tool.codegen.mlir.gpu import GpuPrinter
from kairo_tool.codegen.mlir.instructions import InstructionPrinter
from kairo_tool.codegen.mlir.instructions import type_of as type_of
from kairo_tool.codegen.mlir.legalise import Legaliser
from kairo_tool.codegen.mlir.module import lower_to_llvm, print_module
from kairo_tool.codegen.mlir.scopes import Scope as Scope
from kairo_tool.codegen.mlir.scopes import Scopes as Scopes
from kairo_tool.codegen.mlir.scopes import region as region
from kairo_tool.codegen.planner import Planned, plan_for
from kairo_tool.codegen.point import Line as Line
from kairo_tool.codegen.point import Point
from kairo_tool.codegen.point import Rows as Rows
from kairo_tool.codegen.storage import ROW_ALIGNMENT as ROW_ALIGNMENT
from kairo_tool.codegen.storage import Positions as Positions
from kairo_tool.codegen.storage import Storage
from kairo_tool.codegen.target import Target
from kairo_tool.codegen.timing import signature_with_latency
from kairo_tool.codegen.vector_math import ROUTINES as ROUTINES
from kairo_tool.codegen.vector_math.division import exact_quotient as exact_quotient
from kairo_tool.codegen.work import Clear as Clear
from kairo_tool.codegen.work import Compute, Work
from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.editing import Document, Edits, Symbol
from kairo_tool.engine.hooks import VERSION, hookimpl
from kairo_tool.engine.passes import Pass, PassOptions
from kairo_tool.engine.run_passes import IrError, LlvmTarget, run_on_llvm, run_on_mlir
from kairo_tool.engine.stage import Context, Options, Settings, Stage
from kairo_tool.errors import KairoError, did_you_mean, suggest
from kairo_tool.ir import construct as construct
from kairo_tool.ir import declared as declared
from kairo_tool.ir import folding as folding
from kairo_tool.ir import interpolation as interpolation
from kairo_tool.ir import masks, primitives, size, variables
from kairo_tool.ir import regions as regions
from kairo_tool.ir import scenes as scenes
from kairo_tool.ir.access import SAME_POINT, Access, Along, Anywhere, Neighbour, Past, Window
from kairo_tool.ir.array_builder import as_size as as_size
from kairo_tool.ir.boundaries import Sides as Sides
from kairo_tool.ir.boundaries import reference_within as reference_within
from kairo_tool.ir.boundaries import within as within
from kairo_tool.ir.boundaries import within_sides as within_sides
from kairo_tool.ir.builder import Builder, zero_like
from kairo_tool.ir.contraction import Contraction as Contraction
from kairo_tool.ir.dtype import BOOL, F16, F32, F64, I32, I64, DType
from kairo_tool.ir.encoding import decode_program as decode_program
from kairo_tool.ir.encoding import encode_program as encode_program
from kairo_tool.ir.fences import FenceInliner as FenceInliner
from kairo_tool.ir.fences import inline_fences as inline_fences
from kairo_tool.ir.gradients.marks import Mark as Mark
from kairo_tool.ir.gradients.marks import as_passed as as_passed
from kairo_tool.ir.gradients.marks import (
    differentiated_as,
    stating,
    stop_gradient,
    with_pullback,
    with_slopes,
)
from kairo_tool.ir.gradients.marks import differentiating as differentiating
from kairo_tool.ir.gradients.marks import watched as watched
from kairo_tool.ir.gradients.tape import Tape
from kairo_tool.ir.grid import Cut
from kairo_tool.ir.interpreter import interpret
from kairo_tool.ir.lengths import stream_lengths as stream_lengths
from kairo_tool.ir.lifting import takes_only_streams as takes_only_streams
from kairo_tool.ir.matrix_builder import flagged as flagged
from kairo_tool.ir.matrix_builder import flags as flags
from kairo_tool.ir.mlir.reader import read_scenes as read_scenes
from kairo_tool.ir.mlir.writer import write_scene as write_scene
from kairo_tool.ir.moving import Movement, Moving, along
from kairo_tool.ir.moving import as_array as as_array
from kairo_tool.ir.moving import as_varying as as_varying
from kairo_tool.ir.moving import by_parts as by_parts
from kairo_tool.ir.moving import holding as holding
from kairo_tool.ir.moving import resized as resized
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
from kairo_tool.ir.primitive import Call, Primitive
from kairo_tool.ir.primitives import LEAST_WEIGHT as LEAST_WEIGHT
from kairo_tool.ir.printer import print_program as print_program
from kairo_tool.ir.program import Program, Requirement, Rewrite
from kairo_tool.ir.program import is_fixed_by_inputs as is_fixed_by_inputs
from kairo_tool.ir.program import needs_whole as needs_whole
from kairo_tool.ir.ranges import Range
from kairo_tool.ir.run import Run, aligned
from kairo_tool.ir.scenes import Value
from kairo_tool.ir.shape_builder import sort_key as sort_key
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Clock, Pace, Rate, Space, clock_of, common_space, rate_of, sizes_of
from kairo_tool.ir.space import as_rate as as_rate
from kairo_tool.ir.sparsity import Cost, Groups, Known, Sparsity
from kairo_tool.ir.stated_sizes import axis_names as axis_names
from kairo_tool.ir.stated_sizes import sizes_in as sizes_in
from kairo_tool.ir.stated_sizes import stated_sizes as stated_sizes
from kairo_tool.ir.stated_sizes import whole_size as whole_size
from kairo_tool.ir.transform_builder import LONGEST_TRANSFORM as LONGEST_TRANSFORM
from kairo_tool.ir.types import ARRAYS as ARRAYS
from kairo_tool.ir.types import (
    Batch,
    Element,
    Field,
    Mismatch,
    Scalar,
    Spectrum,
    Stream,
    Strength,
    Tensor,
    Type,
    as_tensor,
    common_type,
    is_timed,
    reshaped,
    shape_of,
    stream_of,
)
from kairo_tool.ir.types import check_axis as check_axis
from kairo_tool.ir.types import normalised as normalised
from kairo_tool.ir.types import to_be_extended as to_be_extended
from kairo_tool.ir.verifier import InvalidProgramError as InvalidProgramError
from kairo_tool.ir.verifier import verify_program as verify_program
from kairo_tool.runtime.cpp_names import demangle as demangle
from kairo_tool.runtime.cpp_names import plain_name as plain_name
from kairo_tool.runtime.cuda_versions import Architecture as Architecture
from kairo_tool.runtime.driver import Device, Driver, Kernels, Memory
from kairo_tool.runtime.executor import SceneFiles
from kairo_tool.runtime.plan_source import identifier as identifier
from kairo_tool.runtime.ptx_declarations import kernel_signatures as kernel_signatures
from kairo_tool.runtime.vjp import VJP_SUFFIX as VJP_SUFFIX
from kairo_tool.tools.editor.module import Builder as LlvmBuilder
from kairo_tool.tools.editor.module import Module as LlvmModule
from kairo_tool.tools.editor.values import Function as LlvmFunction
from kairo_tool.tools.editor.values import Type as LlvmType
from kairo_tool.tools.editor.values import Value as LlvmValue
from kairo_tool.tools.pins import Package
from kairo_tool.tools.process import ToolError
from kairo_tool.units import Unit
from kairo_tool.units import parse_quantity as parse_quantity
from kairo_tool.verify.testing import assert_matches_reference

__all__ = [  # noqa: RUF022 - grouped by use
    "VERSION",
    "hookimpl",
    # Errors
    "CompileError", "Diagnostic", "KairoError", "Mismatch", "Span", "did_you_mean", "suggest",
    # Defining an op
    "UNIQUE", "Attribute", "Op", "Operand", "Run", "Site", "Spread", "Unit", "Value", "aligned", "same_unit",
    "Batch", "Cut", "Element", "Field", "Strength", "Scalar", "Spectrum", "Stream", "Tensor", "Type",
    "common_type", "is_timed", "shape_of", "as_tensor", "reshaped", "stream_of",
    "PLACE", "STEPS", "Range",
    "BOOL", "F16", "F32", "F64", "I32", "I64", "DType",
    # Its sparsity
    "Cost", "Groups", "Known", "Movement", "Moving", "Sparsity", "along", "masks",
    # Expanding it
    "Builder", "Clock", "Complex", "Node", "Pace", "Rate", "Size", "Space", "Vector", "size",
    "apply", "broadcast", "clock_of", "common_space", "constant", "mul_add", "polynomial", "select",
    "interpolate", "sizes_of", "zero_like", "rate_of", "variables",
    # Its derivative
    "Tape", "differentiated_as", "stating", "stop_gradient", "with_pullback", "with_slopes",
    # Writing a stage
    "Artifact", "Context", "Options", "Package", "Settings", "Stage", "ToolError",
    "Document", "Edits", "Symbol",
    # Writing a pass, and running passes
    "LlvmBuilder", "LlvmFunction", "LlvmModule", "LlvmType", "LlvmValue", "Pass",
    "IrError", "LlvmTarget", "PassOptions", "run_on_llvm", "run_on_mlir",
    # Writing a device
    "Device", "Driver", "Kernels", "Memory", "SceneFiles",
    # Testing
    "assert_matches_reference",
    # Defining a primitive, and rewriting programs
    "SAME_POINT", "Access", "Along", "Anywhere", "Neighbour", "Past", "Window", "Call", "Primitive",
    "Program", "Requirement", "Rewrite", "interpret", "node", "primitives", "walk",
    # Writing a kernel
    "Kernel", "Group", "Emitter", "CpuEmitter", "GpuEmitter", "Storage", "Buffer", "Level", "plan",
    "Code", "Prefetch", "Store", "BLOCK", "TASK", "THREAD", "WORKER", "divided", "share", "vectors",
    "Compute", "Point", "Work", "Body", "Flow", "Fusion", "Placement", "Repeat", "Schedule",
    # Writing a target
    "Target", "CpuCosts", "GpuCosts", "Function", "Planned", "plan_for", "signature_with_latency",
    "GpuPrinter", "InstructionPrinter", "Legaliser", "lower_to_llvm", "print_module",
]  # fmt: skip
