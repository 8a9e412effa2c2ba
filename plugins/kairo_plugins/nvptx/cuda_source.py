"""CUDA C++ to LLVM IR, through clang and Kairo's own headers, so that no CUDA toolkit is needed or read."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

from kairo_plugins.nvptx.options import NvptxOptions
from kairo_tool.api import Artifact, CompileError, Context, Diagnostic, KairoError, Span

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_MESSAGE = re.compile(r"^(.+?):(\d+):(\d+): (?:fatal )?(error|warning): (.*)", re.MULTILINE)
_OWN = "kairo"
_PROVIDED = (
    "cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h", "vector_types.h",
    "assert.h", "math.h", "stdio.h", "stdlib.h", "string.h",
    "cassert", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdio", "cstdlib", "cstring",
    "crt/sm_70_rt.hpp",
)  # fmt: skip
"""What these would declare for device code is declared already, so they are empty."""
_FLAGS = (
    "-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib", "--cuda-path=none", "-nostdlibinc",
    "--no-default-config", "-std=c++20", "-O2", "-Xclang", "-disable-llvm-passes",
    "--cuda-feature=+ptx87", "-Xclang", "-target-sdk-version=12.9",
    "-fno-caret-diagnostics", "-fno-color-diagnostics", "-fno-ident", "-S", "-emit-llvm", "-o", "-",
)  # fmt: skip


def compile_cuda(context: Context, source: Artifact, options: NvptxOptions, arch: str) -> str:
    files = _with_includes(context, source, options.include_dirs)
    # The project's folder is mirrored deep enough for the paths that lead out of it.
    root = "project/" * (1 + max(path.split("/").count("..") for path in [*files, *options.include_dirs]))
    inputs = {
        posixpath.normpath(root + path): text for path, text in files.items() if not posixpath.isabs(path)
    }
    inputs |= {f"{_OWN}/{name}": "" for name in _PROVIDED}
    inputs |= {f"{_OWN}/{name}": context.render(f"cuda/{name}.j2") for name in ("prelude.h", "cuda_fp16.h")}
    folders = [f"-I{posixpath.join(root, folder)}" for folder in options.include_dirs]
    arguments = (f"--cuda-gpu-arch={arch}", *folders, f"-isystem{_OWN}", "-include", "prelude.h")
    try:
        done = context.tool(
            "clang", *_FLAGS, *arguments, posixpath.normpath(root + source.unit), inputs=inputs
        )
    except KairoError as error:
        if messages := _diagnostics(str(error), root, source):
            raise CompileError(*messages) from None
        raise
    for warning in _diagnostics(done.stderr, root, source):
        context.report(warning)
    return done.stdout


def _with_includes(context: Context, source: Artifact, folders: Sequence[str]) -> dict[str, str]:
    """All files that an `#include` may mean. Looking for one that is absent makes that a dependency too."""
    files, pending = {source.unit: source.text}, [source.unit]
    while pending:
        includer = pending.pop()
        for quoted, angled in _INCLUDE.findall(files[includer]):
            for folder in [posixpath.dirname(includer)] * bool(quoted) + list(folders):
                path = posixpath.normpath(posixpath.join(folder, quoted or angled))
                with suppress(KairoError):
                    if path not in files:
                        files[path] = context.read_text(path)
                        pending.append(path)
                    break
    return files


def _diagnostics(log: str, root: str, source: Artifact) -> list[Diagnostic]:
    found = []
    for file, line, column, severity, message in _MESSAGE.findall(log):
        place = Span(source.unit)
        if file.startswith("project/"):
            place = Span(posixpath.relpath(file, root), int(line), int(column))
        hint = "docs/nvptx.md lists the headers that there are" if message.endswith("file not found") else ""
        found.append(Diagnostic(message, place, hint, severity))
    return found
