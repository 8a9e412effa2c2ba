"""Gives the ops of a module of kernels the source's lines, for profilers.

Comments tell which op of the scene a kernel, or a single line, is for. MLIR gives each op its line in the
module's text, and the comments lead from there to the source.
"""

import json
import re
from collections.abc import Mapping
from pathlib import PurePath

from kairo_tool.api import Context, Node

_MARK = re.compile(r"\s*// (op|kernel) (\d+)$")
_MARK_LINE = re.compile(r"^\s*// (?:op|kernel) \d+\n", re.MULTILINE)
_LOCATION = re.compile(r'loc\("kernels\.mlir":(\d+):\d+\)')
KEEP_LOCATIONS = ("--mlir-print-debuginfo", "--mlir-print-local-scope")
TO_DEBUG_INFO = "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}"


def op_mark(places: Mapping[Node, int] | None, value: Node) -> str:
    return f"// op {places[value]}\n" if places and value in places else ""


def kernel_mark(place: int) -> str:
    return f"// kernel {place}\n"


def unmarked(text: str) -> str:
    return _MARK_LINE.sub("", text)


def located(context: Context, module: str) -> str:
    places, kernel, following = [], 0, None
    for line in module.split("\n"):
        places.append(kernel if following is None else following)
        mark = _MARK.match(line)
        following = int(mark[2]) if mark else None
        kernel = following or 0 if mark and mark[1] == "kernel" else kernel

    def location(found: re.Match[str]) -> str:
        span = context.spans[places[max(int(found[1]) - 1, 0)]]
        # A bundle holds no path of the machine that built it.
        file = PurePath(span.file).name if span.file.startswith("/") else span.file
        return f"loc({json.dumps(file, ensure_ascii=False)}:{span.line}:{span.column})"

    printed = context.tool(
        "mlir-opt", *KEEP_LOCATIONS, "kernels.mlir", inputs={"kernels.mlir": module}
    ).stdout
    return _LOCATION.sub(location, printed)
