"""From LLVM IR to a shared library, with no C compiler."""

import hashlib
import platform
from collections.abc import Mapping
from importlib import resources

from kairo_tool.api import Context, KairoError

# The kernels come vectorised. The loops that are left are short, and vectorising them only takes time.
_OPTIMISE = ("-O2", "--vectorize-loops=false", "--vectorize-slp=false", "--disable-loop-unrolling")
# The linker makes the machine code, since it can do so on several cores. The parts are always the same.
_GENERATE = ("--lto-O0", "--lto-CGO2", "--lto-partitions=4")
_RUNTIME = "runtime.o"
_SYSTEM_LIBRARIES = {"cpu": ("libm.so.6", "libpthread.so.0"), "cuda": ("libdl.so.2",)}


def triple() -> str:
    return f"{platform.machine()}-unknown-linux-gnu"


def linked(
    context: Context, target: str, library: str, text: str, tables: Mapping[str, bytes]
) -> tuple[str, bytes]:
    """The optimised IR, and the library."""
    runtime, machine = _runtime_for(target), f"-mtriple={triple()}"
    optimised = context.tool("opt", *_OPTIMISE, machine, "-S", "scene.ll", inputs={"scene.ll": text}).stdout
    code, data = {"scene.ll": optimised}, {"data.ll": _data(optimised, runtime, tables), **tables}
    objects = {
        **context.tool("opt", "scene.ll", "-o", "scene.bc", inputs=code, outputs=["scene.bc"]).outputs,
        **context.tool("llc", machine, "-filetype=obj", "data.ll", inputs=data, outputs=["data.o"]).outputs,
        _RUNTIME: runtime,
    }

    def link(name: str, inputs: Mapping[str, bytes], *arguments: str) -> bytes:
        flags = ("-shared", "-soname", name, "-o", name, *arguments)
        return context.tool("ld.lld", *flags, *inputs, inputs=inputs, outputs=[name]).outputs[name]

    # The linker needs only these libraries' names, so the building machine's own are never read.
    stand_ins = {name: link(name, {_RUNTIME: runtime}) for name in _SYSTEM_LIBRARIES[target]}
    return optimised, link(library, objects | stand_ins, *_GENERATE, "-Bsymbolic")


def _runtime_for(target: str) -> bytes:
    """The sources in `native/`, compiled ahead."""
    machine, folder = platform.machine(), "native" if target == "cpu" else f"native/{target}"
    compiled = resources.files("kairo_templates") / folder / f"{machine}.o"
    if not compiled.is_file():
        raise KairoError(
            f"the target {target} is for x86_64 and aarch64, not {machine}; build with --target ptx"
        )
    return compiled.read_bytes()


def _data(code: str, runtime: bytes, tables: Mapping[str, bytes]) -> bytes:
    """A module with the tables, and the word by which a library knows the state that it has saved itself."""
    digest = hashlib.sha256(code.encode() + runtime)
    for name in sorted(tables):
        digest.update(tables[name])
    symbols = {name: f".incbin \\22{name}\\22" for name in tables}
    symbols["kairo.identity"] = f".quad 0x{digest.hexdigest()[:16]}"
    lines = (f".balign 64; .globl {name}; .hidden {name}; {name}: {data}" for name, data in symbols.items())
    return "".join(f'module asm "{line}"\n' for line in (".section .rodata", *lines)).encode()
