"""CUDA C++ to LLVM IR, through clang and NVIDIA's pinned headers. No CUDA toolkit is needed or read."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kairo_plugins.stages.nvptx import includes, nvcc_dialect
from kairo_plugins.stages.nvptx.options import NvptxOptions
from kairo_tool.api import CompileError, Context, Diagnostic, Span, ToolError

_PROJECT = "project/"
"""Clang reaches the root through a link of this name, so no path of this machine gets into `__FILE__`."""
_IR = "out.ll"
_UNKNOWN_TO_CLANG = {"103": "100", "121": "120"}
"""Clang 21 makes IR for the first of each family instead, and `llc` compiles that for the real one."""
_FAST_MATH = ("-fgpu-flush-denormals-to-zero", "-fapprox-func", "-D__USE_FAST_MATH__")
_LINE_INFO = ("-gline-directives-only", "-fdebug-compilation-dir=.", f"-fdebug-prefix-map={_PROJECT}=")
_CLANGS_FOLDER = re.compile(r'(?<=!DIFile\(filename: ")[^"]*/clang/[\d.]+/include/')
_TESTED_MACRO = re.compile(r"^\s*#\s*(?:ifn?def|define|undef)\s+(\w+)|defined\W+(\w+)", re.MULTILINE)
_OF_SYSTEM_HEADERS = ("_", "NDEBUG", "CUDA", "CUB_", "CCCL_", "THRUST_", "LIBCUDACXX_", "NVTX_")
_MESSAGE = re.compile(r"^(.+?):(\d+):(\d+): (?:fatal )?(error|warning|note): (.*)", re.MULTILINE)
_WIDE_TEXT = re.compile(r"byte order mark detected in '(.*)', but")
_HEADERS = (
    "--cuda-path=headers/cuda", "-nostdlibinc", "-idirafter", "headers/c++",
    "-idirafter", "headers/c++/x86_64-conda-linux-gnu", "-idirafter", "headers/c", "-idirafter", "kairo",
    "-include", "kairo/prelude.h",
)  # fmt: skip
_AS_LENIENT_AS_NVCC = (
    "-Wno-c++11-narrowing", "-Wno-register", "-Wno-reserved-user-defined-literal", "-Wno-invalid-constexpr",
    "-Wno-missing-template-arg-list-after-template-kw", "-Wno-implicit-const-int-float-conversion",
    "-Wno-vla-cxx-extension", "-Wno-unknown-pragmas", "-Wno-deprecated",
)  # fmt: skip
# The host's triple is that of the C headers. With an SDK version of 12.9, clang 21 refuses `<<<>>>`.
_FLAGS = (
    "-x", "cuda", "--cuda-device-only", "--target=x86_64-unknown-linux-gnu", "-nocudalib", *_HEADERS,
    "--no-default-config", "-O2", "-Xclang", "-disable-llvm-passes", "-fuse-cuid=none",
    "--cuda-feature=+ptx87", "-Xclang", "-target-sdk-version=12.8", "-Wno-unknown-cuda-version",
    "-fno-caret-diagnostics", "-fno-color-diagnostics", "-fno-ident", "-S", "-emit-llvm", "-o", _IR,
    *includes.FLAGS, *_AS_LENIENT_AS_NVCC,
)  # fmt: skip


def compile_cuda(
    context: Context, path: str, generated: str | None, options: NvptxOptions, arch: str
) -> tuple[str, dict[str, str]]:
    """The IR, and the text of each of the project's files that was read."""
    main = posixpath.join(_PROJECT, path)
    folders = [posixpath.join(_PROJECT, folder) for folder in options.include_dirs]
    macros = _macros(context, options)
    arguments = [*_FLAGS, *_flags_of(options, arch), *(f"-I{folder}" for folder in folders), main]
    arguments += (
        f"-D{name}={macros.pop(name)}" for name in list(macros) if name.startswith(_OF_SYSTEM_HEADERS)
    )
    inputs: dict[str, str | bytes | Path] = {
        _PROJECT: context.root,
        "kairo/prelude.h": context.render("cuda/prelude.h.j2", macros=macros),
        "kairo/curand_mtgp32_kernel.h": "",  # clang includes it, and nothing needs it
    }
    copies = {} if generated is None else {main: generated.encode()}
    while True:
        stand_ins = {f"kairo/copy-{number}": file for number, file in enumerate(copies)}
        inputs |= {name: copies[file] for name, file in stand_ins.items()}
        remapping = [
            w
            for name, file in stand_ins.items()
            for w in ("-Xclang", "-remap-file", "-Xclang", f"{file};{name}")
        ]
        try:
            done = context.tool(
                "clang", *arguments, *remapping, inputs=inputs, outputs=[_IR, includes.DEPFILE]
            )
            break
        except ToolError as error:
            if (mended := _mended(context, error.log, copies)) == copies:
                messages = _diagnostics(context, error.log, path)
                raise (
                    CompileError(*messages) if any(m.severity == "error" for m in messages) else error
                ) from None
            copies = mended
    texts = _record_dependencies(context, done.outputs, done.stdout, main, folders)
    for warning in _diagnostics(context, done.stderr, path):
        context.report(warning)
    texts |= {} if generated is None else {path: generated}
    return _CLANGS_FOLDER.sub("clang/", done.outputs[_IR].decode()), texts


def _mended(context: Context, log: str, copies: Mapping[str, bytes]) -> dict[str, bytes]:
    """Copies to stand in for the files that nvcc takes and clang has refused."""
    wide = (file for file in _WIDE_TEXT.findall(log) if file not in copies)
    mended = {**copies, **{file: context.read_text(_from_root(file)).encode() for file in wide}}
    for file, rewrite, places in nvcc_dialect.rewrites(log):
        if _is_users(file):
            mended[file] = rewrite(mended.get(file) or context.read(_from_root(file)), places)
    return mended


def macro_names(context: Context, texts: Sequence[str], options: NvptxOptions) -> set[str]:
    """Those that `-D` may set without being a slip of the pen."""
    if not texts:
        return set()
    text = "\n".join([*texts, *map(str, options.defines.values())])
    words = set(re.findall(r"\w+", text))
    given = (
        name for name in context.settings.defines if name in words or name.startswith(_OF_SYSTEM_HEADERS)
    )
    return {*given, *options.defines, *map("".join, _TESTED_MACRO.findall(text))}


def _macros(context: Context, options: NvptxOptions) -> dict[str, str]:
    macros = {
        name: str(int(value) if isinstance(value, bool) else value) for name, value in options.defines.items()
    }
    given = {name: " ".join(value.splitlines()) for name, value in context.settings.defines.items()}
    return macros | {name: value for name, value in given.items() if name.isidentifier()}


def _flags_of(options: NvptxOptions, arch: str) -> list[str]:
    number, variant = arch[3:].rstrip("af"), arch[3:].lstrip("0123456789")
    macros = {"__CUDA_ARCH__": f"{number}0", "__CUDA_ARCH_LIST__": f"{number}0"}
    macros |= {"__CUDA_ARCH_FAMILY_SPECIFIC__": f"{number}0"} if variant else {}
    macros |= (
        {"__CUDA_ARCH_SPECIFIC__": f"{number}0", f"__CUDA_ARCH_FEAT_SM{number}_ALL": "1"}
        if variant == "a"
        else {}
    )
    return [
        f"--cuda-gpu-arch=sm_{_UNKNOWN_TO_CLANG.get(number, number)}{'a' * bool(variant)}",
        *["-U__CUDA_ARCH__", *(f"-U__CUDA_ARCH_FEAT_SM{n}_ALL" for n in (100, 101, 120))],
        *(f"-D{name}={value}" for name, value in macros.items()),
        f"-std={options.std}",
        *_FAST_MATH * options.fast_math,
        *_LINE_INFO * options.line_info,
    ]


def _record_dependencies(
    context: Context, outputs: Mapping[str, bytes], tree: str, main: str, folders: Sequence[str]
) -> dict[str, str]:
    read = includes.files_read(outputs[includes.DEPFILE].decode(errors="surrogateescape"))
    context.depend_on(read=map(_from_root, read))
    # Only directives and names are searched, so any encoding will do. UTF-16 has zeros between its letters.
    texts = {
        path: context.read(_from_root(path)).replace(b"\0", b"").decode(errors="ignore") for path in read
    }
    absent = {*includes.places_passed_over(tree, main, folders), *includes.places_probed(texts, folders)}
    context.depend_on(absent=map(_from_root, sorted(absent)))
    return {_from_root(path): text for path, text in texts.items()}


def _is_users(file: str) -> bool:
    return not (includes.is_system_header(file) or file.startswith("<"))


def _from_root(path: str) -> str:
    return path.removeprefix(_PROJECT)


def _diagnostics(context: Context, log: str, path: str) -> list[Diagnostic]:
    """One that arises in a system header is shown where its notes first lead into the user's files."""
    found: list[Diagnostic] = []
    nowhere = Span(path)
    for file, line, column, severity, message in _MESSAGE.findall(log):
        place = nowhere
        if _is_users(file):
            place = Span(context.resolve(_from_root(file)), int(line), int(column))
        if severity != "note":
            hint = "docs/nvptx.md lists the headers that there are" * message.endswith("file not found")
            found.append(Diagnostic(message, place, hint, severity))
        elif found and found[-1].place is nowhere:
            found[-1] = replace(found[-1], place=place)
    return found
