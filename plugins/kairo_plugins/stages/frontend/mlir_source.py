"""Reads a .mlir source. One in the standard dialects first goes through mlir-opt, which verifies it and
prints it in the generic form: only MLIR itself knows all of their custom forms."""

import re

from kairo_plugins.stages.frontend.outline import check_outlines, mlir_outlines
from kairo_tool.api import CompileError, Context, KairoError, Span, read_scenes, scenes

_STANDARD_OP = re.compile(r"(?<![\w.!#])(?:linalg|tensor|arith|math|scf|affine|cf|vector)\.(?!constant)\w")
_KAIROS_CUSTOM_FORM = re.compile(r"(?:^|[={])\s*kairo\.[\w.]++(?!\s*=)", re.MULTILINE)
_COMMENT = re.compile(r"//.*")
_NAME = "source.mlir"
_FLAGS = (
    "--allow-unregistered-dialect",
    "--mlir-print-op-generic",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
)


def read_mlir(text: str, path: str, context: Context) -> list[scenes.Scene]:
    check_outlines(mlir_outlines(text), text, path)
    code = _COMMENT.sub("", text)
    is_standard = bool(_STANDARD_OP.search(code)) and not _KAIROS_CUSTOM_FORM.search(code)
    return read_scenes(
        _reprinted(text, path, context) if is_standard else text,
        context.ops,
        context.settings.rates,
        file=path,
        input_rates=context.settings.input_rates,
        is_reprinted=is_standard,
    )


def _reprinted(text: str, path: str, context: Context) -> str:
    # In a local scope, mlir-opt leaves out the data of resources.
    _, opening, resources = text.rpartition("{-#")
    try:
        printed = context.tool("mlir-opt", *_FLAGS, _NAME, inputs={_NAME: text}).stdout
    except KairoError as error:
        if not (found := re.search(rf"{_NAME}:(\d+):(\d+): error: (.*)", str(error))):
            raise
        raise CompileError.at(Span(path, int(found[1]), int(found[2]), 1), found[3]) from None
    return printed + opening + resources if "dense_resource" in printed and opening else printed
