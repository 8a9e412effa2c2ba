"""The `cpu` stage: from LLVM IR to a shared library, with no C compiler."""

import hashlib
import platform
from collections.abc import Iterable, Mapping
from importlib import resources

from kairo_tool.api import (
    Artifact,
    Context,
    KairoError,
    LlvmTarget,
    PassOptions,
    Stage,
    run_on_llvm,
)

# The kernels come vectorised. The loops that are left are short, and vectorising them only takes time.
_OPTIMISE = ("-O2", "--vectorize-loops=false", "--vectorize-slp=false", "--disable-loop-unrolling")
# The linker makes the machine code, since it can do so on several cores. The parts are always the same.
_GENERATE = ("--lto-O0", "--lto-CGO2", "--lto-partitions=4")
_RUNTIME = "runtime.o"
_SYSTEM_LIBRARIES = ("libm.so.6", "libpthread.so.0")


class Cpu(Stage):
    """Compiles and links a native library for each scene, and writes its C header."""

    name = "cpu"
    routes = {"cpu-llvm": ("cpu",)}  # noqa: RUF012
    target = "cpu"
    suffixes = {"cpu": ".ll"}  # noqa: RUF012
    order = 60
    options = PassOptions
    uses_tools = True

    def run(self, context: Context, artifact: Artifact, options: PassOptions) -> Iterable[Artifact]:
        machine, library = platform.machine(), f"libkairo_{artifact.unit}.so"
        target_triple, passes = f"{machine}-unknown-linux-gnu", options.chosen(context.passes, "cpu")
        runtime = _runtime_for(machine)
        text, triple = (
            run_on_llvm(context, artifact.text, passes, LlvmTarget(target_triple)),
            f"-mtriple={target_triple}",
        )
        optimised = context.tool(
            "opt", *_OPTIMISE, triple, "-S", "scene.ll", inputs={"scene.ll": text}
        ).stdout
        code, data = (
            {"scene.ll": optimised},
            {"data.ll": _data(optimised, runtime, artifact.files), **artifact.files},
        )
        objects = {
            **context.tool("opt", "scene.ll", "-o", "scene.bc", inputs=code, outputs=["scene.bc"]).outputs,
            **context.tool(
                "llc", triple, "-filetype=obj", "data.ll", inputs=data, outputs=["data.o"]
            ).outputs,
            _RUNTIME: runtime,
        }

        def link(name: str, inputs: Mapping[str, bytes], *arguments: str) -> bytes:
            flags = ("-shared", "-soname", name, "-o", name)
            return context.tool("ld.lld", *flags, *arguments, *inputs, inputs=inputs, outputs=[name]).outputs[
                name
            ]

        # The linker needs only these libraries' names, so the building machine's own are never read.
        stand_ins = {name: link(name, {_RUNTIME: runtime}) for name in _SYSTEM_LIBRARIES}
        binary = link(library, objects | stand_ins, *_GENERATE, "-Bsymbolic")
        files = {f"cpu/{library}": binary, f"include/{artifact.unit}.h": artifact.info["header"].encode()}
        target = {"library": f"cpu/{library}", "machine": machine, "kernels": artifact.info["kernels"]}
        info = {"signature": artifact.info["signature"], "target": target}
        return [Artifact("cpu", artifact.unit, optimised, files, info)]


def _runtime_for(machine: str) -> bytes:
    """The sources in `native/`, compiled ahead."""
    compiled = resources.files("kairo_templates") / "native" / f"{machine}.o"
    if not compiled.is_file():
        raise KairoError(f"the target cpu is for x86_64 and aarch64, not {machine}; build with --target ptx")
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
