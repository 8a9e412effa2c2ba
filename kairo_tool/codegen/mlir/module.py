"""Puts a scene's kernels into a target's template, and lowers that through MLIR's tools."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from kairo_tool.codegen.loops.statements import Function
from kairo_tool.codegen.mlir.instructions import InstructionPrinter
from kairo_tool.codegen.mlir.statements import FunctionPrinter
from kairo_tool.diagnostics import Span
from kairo_tool.engine.passes import Pass
from kairo_tool.engine.run_passes import run_on_mlir
from kairo_tool.engine.stage import Context

# Builds run several tools at once already, and `mlir-translate` verifies what the passes leave.
_QUICKLY = ("--mlir-disable-threading", "--verify-each=false")
_TO_DEBUG_INFO = "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}"


def print_module(
    context: Context,
    template: str,
    functions: Mapping[str, Function],
    instructions: type[InstructionPrinter],
    passes: Sequence[Pass],
    has_lines: bool = False,
    **values: Any,
) -> str:
    """After the passes. With `has_lines`, each op has its place in the scene's source."""
    location: Callable[[int], str] = partial(_location, context.spans) if has_lines else lambda place: ""
    kernels, declarations = [], dict[str, None]()
    for name, function in functions.items():
        printer = FunctionPrinter(function, instructions, location)
        described = {
            "name": name,
            "function": function,
            "body": printer.body(),
            "printer": printer.instructions,
        }
        kernels.append(described | {"location": location(function.place)})
        declarations |= printer.instructions.declarations
    module = context.render(template, kernels=kernels, declarations=declarations, **values)
    context.keep_ir(f"{context.goal}.kernels.mlir", module)
    return run_on_mlir(context, module, passes)


def lower_to_llvm(
    context: Context, module: str, pipeline: str, has_lines: bool = False, is_gpu: bool = False
) -> str:
    """`pipeline` is a list of passes for `mlir-opt`."""
    passes = f"{pipeline},{_TO_DEBUG_INFO}" if has_lines else pipeline
    flags = [f"--pass-pipeline=builtin.module({passes})", *_QUICKLY, *["--mlir-print-debuginfo"] * has_lines]
    flags += ["--mlir-print-local-scope"] * (has_lines or is_gpu)
    lowered = context.tool("mlir-opt", *flags, "kernels.mlir", inputs={"kernels.mlir": module}).stdout
    flags = ["--mlir-to-llvmir", "--mlir-disable-threading"]
    if is_gpu:
        # Inside the builtin module that mlir-opt prints, a gpu.module would translate to nothing.
        lowered = "\n".join(lowered.strip().splitlines()[1:-1])
        flags.append("--no-implicit-module")
    return context.tool("mlir-translate", *flags, "lowered.mlir", inputs={"lowered.mlir": lowered}).stdout


def _location(spans: Sequence[Span], place: int) -> str:
    span = spans[place]
    # A bundle holds no path of the machine that built it.
    file = PurePath(span.file).name if span.file.startswith("/") else span.file
    return f" loc({json.dumps(file, ensure_ascii=False)}:{span.line}:{span.column})"
